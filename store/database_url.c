#include "store/database_url.h"

#include "common/base/buffer.h"

// An '@' or a '/' that was not escaped moves part of a password into these settings, which libpq's errors repeat.
static bool may_hold_password(const PQconninfoOption *option) {
    if (strcmp(option->keyword, "port") == 0)
        return option->val[strspn(option->val, "0123456789,")] != '\0';
    if (strcmp(option->keyword, "host") == 0)
        return option->val[0] != '\0' && option->val[0] != '/' && strchr(option->val + 1, '@');
    return strcmp(option->keyword, "dbname") == 0 && strchr(option->val, '@');
}

km_status km_database_url_parse(km_span text, km_database_url *out) {
    km_database_url url = {.text = km_secret_copy(km_span_trim(text))};
    // libpq's own message would quote the URL.
    PQconninfoOption *options = url.text.len > 0 ? PQconninfoParse((const char *)url.text.data, NULL) : NULL;
    bool valid = options != NULL;
    for (PQconninfoOption *option = options; option && option->keyword; option++) {
        if (option->val && may_hold_password(option))
            valid = false;
        if (option->val && strcmp(option->keyword, "password") == 0) {
            url.password = km_secret_copy(km_span_of(option->val));
            km_wipe(option->val, url.password.len);
        }
    }
    PQconninfoFree(options);
    if (!valid) {
        km_database_url_free(&url);
        return km_fail(KM_INVALID,
                       "the database URL is not valid: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                       "with '@', '/', '?' and '%%' in the password percent-encoded");
    }
    *out = url;
    return KM_SUCCESS;
}

km_status km_database_url_fail(const km_database_url *url, km_code code, const char *what, const char *reason) {
    KM_AUTO(km_buffer) line = {0};
    for (km_span rest = km_span_trim(km_span_of(reason)); rest.len > 0;) {
        size_t step = 1;
        if (url->password.len > 0 && km_span_starts_with(rest, (const char *)url->password.data)) {
            km_buffer_append_text(&line, "***");
            step = url->password.len;
        } else if (rest.data[0] != '\t') {
            km_buffer_append_byte(&line, rest.data[0] == '\n' ? ' ' : rest.data[0]);
        }
        rest = km_span_from(rest, step);
    }
    return km_fail(code, "%s: %s", what, km_buffer_text(&line));
}

enum { SETTING_COUNT = 9 };

// Both lists end with NULL, as libpq takes them.
typedef struct {
    const char *keywords[SETTING_COUNT + 1], *values[SETTING_COUNT + 1];
} parameters;

static parameters parameters_of(const km_database_url *url) {
    // The URL overrides what stands before it.
    const char *const settings[SETTING_COUNT][2] = {
        {"connect_timeout", "2"},
        {"target_session_attrs", "read-write"},
        {"keepalives_idle", "5"},
        {"keepalives_interval", "1"},
        {"keepalives_count", "3"},
        {"tcp_user_timeout", "4000"},
        {"fallback_application_name", "keymill"},
        {"dbname", (const char *)url->text.data},
        {"client_encoding", "UTF8"},
    };
    parameters result = {0};
    for (size_t i = 0; i < KM_COUNT(settings); i++) {
        result.keywords[i] = settings[i][0];
        result.values[i] = settings[i][1];
    }
    return result;
}

bool km_database_url_is_down(const km_database_url *url) {
    parameters given = parameters_of(url);
    PGPing answer = PQpingParams(given.keywords, given.values, true);
    return answer == PQPING_NO_RESPONSE || answer == PQPING_REJECT;
}

// Only the blocking call honours connect_timeout and moves on from a silent host to the next.
km_status km_database_url_connect(const km_database_url *url, PGconn **out) {
    parameters given = parameters_of(url);
    PGconn *connection = PQconnectdbParams(given.keywords, given.values, true);
    if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, true) != 0) {
        km_status status =
            km_database_url_fail(url, KM_UNAVAILABLE, "the database is out of reach", PQerrorMessage(connection));
        PQfinish(connection);
        return status;
    }
    *out = connection;
    return KM_SUCCESS;
}

void km_database_url_free(km_database_url *url) {
    km_secret_free(&url->text);
    km_secret_free(&url->password);
}
