#include "store/issuers.h"

#include "store/presence.h"
#include "store/row_mac.h"

#define COLUMNS "name, record, fetched_keys, key_count, fetch_time_us, attempt_time_us, fault, mac"
enum { NAME, RECORD, FETCHED_KEYS, KEY_COUNT, FETCH_TIME, ATTEMPT_TIME, FAULT };

static KM_RESULT missing(const char *name) {
    return km_fail(KM_NOT_FOUND, "no issuer named '%.128s'; run 'kmsctl issuer list' to see the names", name);
}

bool km_issuer_has_same_source(const Pb__Issuer *a, const Pb__Issuer *b) {
    return strcmp(a->url, b->url) == 0 && strcmp(a->ca_pem, b->ca_pem) == 0 && !*a->static_keys && !*b->static_keys;
}

bool km_issuer_was_fetched_between(const km_stored_issuer *stored, int64_t start_us, int64_t now_us) {
    return stored->fetch_time_us > start_us && stored->fetch_time_us <= now_us;
}

km_status km_store_put_issuer(km_store *store, const km_stored_issuer *stored) {
    km_value name = km_text_value(stored->issuer->name);
    int64_t others = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM issuers WHERE name <> $1", KM_VALUES(name), &others));
    if (others >= KM_MAX_ISSUERS)
        return km_fail(KM_PRECONDITION, "a cluster holds at most %d issuers; delete one first", KM_MAX_ISSUERS);
    KM_TRY(km_store_require_upgrade(store, "an issuer"));

    KM_AUTO(km_buffer) record = {0};
    km_pack(stored->issuer, &record);
    return km_row_write(store, "issuers",
                        "INSERT INTO issuers (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8) "
                        "ON CONFLICT (name) DO UPDATE SET (" COLUMNS ") = ($1, $2, $3, $4, $5, $6, $7, $8)",
                        KM_VALUES(name, km_bytes_value(km_buffer_span(&record)), km_bytes_value(stored->fetched_keys),
                                  km_number_value(stored->key_count), km_number_value(stored->fetch_time_us),
                                  km_number_value(stored->attempt_time_us), km_text_value(stored->fault)));
}

km_status km_store_read_issuer(km_store *store, const char *name, km_arena *arena, km_stored_issuer *out) {
    const km_value *identity = KM_VALUES(km_text_value(name));
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " COLUMNS " FROM issuers WHERE name = $1", identity, &rows));
    if (rows.count == 0)
        return missing(name);
    km_status status = km_row_check(store, "issuers", &rows, 0, identity);
    if (status.code == KM_DATA_LOSS)
        return km_fail(KM_DATA_LOSS, "the issuer '%s' fails authentication; write it again", name);
    KM_TRY(status);

    *out = (km_stored_issuer){.fetched_keys = km_arena_copy(arena, km_rows_span(&rows, 0, FETCHED_KEYS)),
                              .key_count = km_rows_number(&rows, 0, KEY_COUNT),
                              .fetch_time_us = km_rows_number(&rows, 0, FETCH_TIME),
                              .attempt_time_us = km_rows_number(&rows, 0, ATTEMPT_TIME),
                              .fault = km_rows_text(&rows, 0, FAULT, arena)};
    return km_rows_message(&rows, 0, RECORD, &pb__issuer__descriptor, arena, &out->issuer);
}

km_status km_store_delete_issuer(km_store *store, const char *name) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "DELETE FROM issuers WHERE name = $1", KM_VALUES(km_text_value(name)), &rows));
    return rows.count == 0 ? missing(name) : KM_SUCCESS;
}

static KM_RESULT list_names(km_store *store, const char *statement, const km_value *values, km_arena *arena,
                            const char ***names, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statement, values, &rows));
    *names = km_rows_texts(&rows, arena);
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_list_issuer_names(km_store *store, km_arena *arena, const char ***names, size_t *count) {
    return list_names(store, "SELECT name FROM issuers ORDER BY name LIMIT $1",
                      KM_VALUES(km_number_value(KM_MAX_ISSUERS)), arena, names, count);
}

// An attempt that lies in the future, because the clock was set back, is due too.
km_status km_store_list_due_issuers(km_store *store, int64_t period_us, int64_t retry_us, km_arena *arena,
                                    const char ***names, size_t *count) {
    return list_names(store,
                      "SELECT name FROM issuers WHERE attempt_time_us > 0 AND " KM_SQL_NOW_US " - attempt_time_us"
                      " NOT BETWEEN 0 AND CASE fault WHEN '' THEN $1 ELSE $2 END ORDER BY attempt_time_us LIMIT $3",
                      KM_VALUES(km_number_value(period_us), km_number_value(retry_us), km_number_value(KM_MAX_ISSUERS)),
                      arena, names, count);
}

km_status km_store_count_failing_issuers(km_store *store, int64_t *out) {
    return km_sql_number(store, "SELECT count(*) FROM issuers WHERE fault <> ''", NULL, out);
}

km_status km_store_read_clock(km_store *store, int64_t *now_us) {
    return km_sql_number(store, "SELECT " KM_SQL_NOW_US, NULL, now_us);
}

km_status km_store_restore_issuer(km_store *store, Pb__Issuer *issuer) {
    return km_store_put_issuer(store,
                               &(km_stored_issuer){.issuer = issuer, .attempt_time_us = *issuer->static_keys ? 0 : 1});
}
