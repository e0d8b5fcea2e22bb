// Opening, configuring and dropping the connection to PostgreSQL.
#include "store/connection.h"

#include <stdlib.h>

#include "common/buffer.h"
#include "common/clock.h"

enum { RECONNECT_PAUSE_MS = 200 };

// An '@' or a '/' that was not escaped moves part of a password into these settings, which libpq's errors repeat.
static bool may_hold_password(const PQconninfoOption *option) {
    if (strcmp(option->keyword, "port") == 0)
        return option->val[strspn(option->val, "0123456789,")] != '\0';
    if (strcmp(option->keyword, "host") == 0)
        return option->val[0] != '\0' && option->val[0] != '/' && strchr(option->val + 1, '@');
    return strcmp(option->keyword, "dbname") == 0 && strchr(option->val, '@');
}

static km_status parse_url(km_store *store) {
    // libpq's own message would quote the URL.
    PQconninfoOption *options = store->url.len > 0 ? PQconninfoParse((const char *)store->url.data, NULL) : NULL;
    bool valid = options != NULL;
    for (PQconninfoOption *option = options; option && option->keyword; option++) {
        if (option->val && may_hold_password(option))
            valid = false;
        if (option->val && strcmp(option->keyword, "password") == 0) {
            store->password = km_secret_copy(km_span_of(option->val));
            km_wipe(option->val, store->password.len);
        }
    }
    PQconninfoFree(options);
    if (!valid)
        return km_fail(KM_INVALID,
                       "the database URL is not valid: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                       "with '@', '/', '?' and '%%' in the password percent-encoded");
    return KM_SUCCESS;
}

km_status km_store_open(const char *url, km_store **out) {
    KM_AUTO_PTR(km_store) store = KM_NEW(km_store);
    store->url = km_secret_copy(km_span_trim(km_span_of(url)));
    store->timeout_ms = KM_STATEMENT_TIMEOUT_MS;
    KM_TRY(parse_url(store));
    *out = store;
    store = NULL;
    return KM_SUCCESS;
}

void km_store_set_keys(km_store *store, const km_store_keys *keys) {
    store->keys = *keys;
    store->has_keys = true;
}

km_status km_connection_need_keys(const km_store *store) {
    if (!store->has_keys)
        return km_fail(KM_UNAVAILABLE, "no worker has joined yet, so stored rows cannot be authenticated");
    return KM_SUCCESS;
}

km_status km_connection_fail(const km_store *store, km_code code, const char *what, const char *reason) {
    KM_AUTO(km_buffer) line = {0};
    for (km_span rest = km_span_trim(km_span_of(reason)); rest.len > 0;) {
        size_t step = 1;
        if (store->password.len > 0 && km_span_starts_with(rest, (const char *)store->password.data)) {
            km_buffer_append_text(&line, "***");
            step = store->password.len;
        } else if (rest.data[0] != '\t') {
            km_buffer_append_byte(&line, rest.data[0] == '\n' ? ' ' : rest.data[0]);
        }
        rest = km_span_from(rest, step);
    }
    return km_fail(code, "%s: %s", what, km_buffer_text(&line));
}

// Also keeps libpq from printing notices among our log lines.
static void note_warning(void *context, const PGresult *notice) {
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    if (severity && strcmp(severity, "WARNING") == 0)
        ((km_store *)context)->warned = true;
}

// Only the blocking call honours connect_timeout and moves on from a silent host to the next.
static PGconn *connect_to_primary(const km_store *store) {
    // The URL overrides what stands before it.
    const char *const settings[][2] = {
        {"connect_timeout", "2"},
        {"target_session_attrs", "read-write"},
        {"keepalives_idle", "5"},
        {"keepalives_interval", "1"},
        {"keepalives_count", "3"},
        {"tcp_user_timeout", "4000"},
        {"fallback_application_name", "keymill"},
        {"dbname", (const char *)store->url.data},
        {"client_encoding", "UTF8"},
    };
    const char *keywords[KM_COUNT(settings) + 1] = {0}, *values[KM_COUNT(settings) + 1] = {0};
    for (size_t i = 0; i < KM_COUNT(settings); i++) {
        keywords[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    return PQconnectdbParams(keywords, values, true);
}

km_status km_connection_ensure(km_store *store) {
    if (store->connection)
        return KM_SUCCESS;
    if (km_now_us() < store->connect_after_us)
        return store->connect_failure;
    store->connection = connect_to_primary(store);
    if (PQstatus(store->connection) != CONNECTION_OK || PQsetnonblocking(store->connection, true) != 0) {
        store->connect_failure = km_connection_fail(store, KM_UNAVAILABLE, "the database is out of reach",
                                                    PQerrorMessage(store->connection));
        store->connect_after_us = km_now_us() + RECONNECT_PAUSE_MS * KM_US_PER_MS;
        km_connection_drop(store);
        return store->connect_failure;
    }
    PQsetNoticeReceiver(store->connection, note_warning, store);
    return KM_SUCCESS;
}

void km_connection_drop(km_store *store) {
    PQfinish(store->connection);
    store->connection = NULL;
}

void km_store_free(km_store **store) {
    if (!*store)
        return;
    km_connection_drop(*store);
    km_secret_free(&(*store)->url);
    km_secret_free(&(*store)->password);
    km_wipe(*store, sizeof **store);
    free(*store);
    *store = NULL;
}
