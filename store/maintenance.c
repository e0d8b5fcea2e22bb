#include "store/maintenance.h"

#include "common/objects/object_use.h"
#include "store/connection.h"
#include "store/row_mac.h"
#include "store/token_origins.h"
#include "store/trims.h"

#define CLAIM_SECONDS "15"
#define PRUNED_ROWS "5000"
// KM_NONCE_ROTATION, spelled as in the partial index.
#define PAST_NONCE_ROTATION "encryptions >= 2147483648"
#define LONG_ANNOUNCEMENT_SECONDS "3600"
#define UNCLAIMED "claimed_until <= " KM_SQL_NOW

// Each ORDER BY keeps the planner on a partial index even without statistics, as after a restore.
#define KEY_DUE_BY_TIME                                                                                                \
    "SELECT id FROM keys WHERE due_time > 0 AND due_time <= " KM_SQL_NOW " AND " UNCLAIMED " ORDER BY due_time LIMIT " \
    "1"
#define KEY_DUE_BY_NONCES                                        \
    "SELECT key_id FROM key_versions WHERE " PAST_NONCE_ROTATION \
    " AND number = (SELECT rotating_version FROM keys WHERE id = key_id AND " UNCLAIMED ") ORDER BY key_id LIMIT 1"
// It is not part of a key's due_time, which a coordinator of release 1.0.0 would write again without it.
#define KEY_DUE_BY_TRIM KM_KEY_WITH_DUE_TRIM(UNCLAIMED)

km_status km_store_claim_due_work(km_store *store, km_arena *arena, km_due_work *out) {
    enum { KEY_ID, REMOVALS, NOW, REVISION };
    KM_AUTO(km_rows) due = {0};
    KM_TRY(km_sql(store,
                  "SELECT coalesce((" KEY_DUE_BY_TIME "), (" KEY_DUE_BY_NONCES "), (" KEY_DUE_BY_TRIM "), ''),"
                  " (SELECT count(*) FROM card_removals WHERE " UNCLAIMED "), " KM_SQL_NOW ", revision FROM head",
                  NULL, &due));
    *out = (km_due_work){0};
    if (due.count == 0)
        return KM_SUCCESS;
    out->card_removals = km_rows_number(&due, 0, REMOVALS) > 0;
    out->now = km_rows_number(&due, 0, NOW);
    if (km_rows_span(&due, 0, KEY_ID).len == 0)
        return KM_SUCCESS;

    // A key that was written since may be due no longer, and a claim would hold up its next step.
    const char *id = km_rows_text(&due, 0, KEY_ID, arena);
    KM_AUTO(km_rows) claimed = {0};
    KM_TRY(km_sql(
        store,
        "UPDATE keys SET claimed_until = $2 + " CLAIM_SECONDS
        " WHERE id = $1 AND claimed_until <= $2 AND revision <= $3",
        KM_VALUES(km_text_value(id), km_number_value(out->now), km_number_value(km_rows_number(&due, 0, REVISION))),
        &claimed));
    out->key_id = claimed.count > 0 ? id : NULL;
    return KM_SUCCESS;
}

km_status km_store_queue_card_removal(km_store *store, const Pb__WrappedVersion *version) {
    // Only in a change are the store's keys sure to be the current ones.
    KM_AUTO(km_transaction) own_change = {0};
    if (!store->transaction)
        KM_TRY(km_transaction_begin(store, KM_TRANSACTION_CHANGE, &own_change));
    KM_AUTO(km_buffer) record = {0};
    km_pack(version, &record);
    KM_TRY(km_row_write(
        store, "card_removals",
        "INSERT INTO card_removals (version_id, record, mac) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        KM_VALUES(km_bytes_value(km_pb_span(version->version_id)), km_bytes_value(km_buffer_span(&record)))));
    return km_transaction_commit(&own_change);
}

km_status km_store_claim_card_removal(km_store *store, km_arena *arena, Pb__WrappedVersion **out) {
    // A version that a restore has brought back stays on its HSMs, also if it is trimmed and waits again.
    KM_TRY(km_sql(store,
                  "DELETE FROM card_removals WHERE EXISTS (SELECT FROM key_versions WHERE id = version_id)"
                  " OR EXISTS (SELECT FROM trimmed_versions WHERE id = version_id)",
                  NULL, NULL));
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "UPDATE card_removals SET claimed_until = " KM_SQL_NOW " + " CLAIM_SECONDS " WHERE version_id ="
                  " (SELECT version_id FROM card_removals WHERE claimed_until <= " KM_SQL_NOW
                  "  ORDER BY claimed_until LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING version_id, record, mac",
                  NULL, &rows));
    *out = NULL;
    if (rows.count == 0)
        return KM_SUCCESS;
    KM_TRY(km_row_check(store, "card_removals", &rows, 0, NULL));
    return km_rows_message(&rows, 0, 1, &pb__wrapped_version__descriptor, arena, out);
}

km_status km_store_finish_card_removal(km_store *store, const Pb__WrappedVersion *version) {
    return km_sql(store, "DELETE FROM card_removals WHERE version_id = $1",
                  KM_VALUES(km_bytes_value(km_pb_span(version->version_id))), NULL);
}

#define PRUNE(table, condition)                                                                                        \
    "DELETE FROM " table " WHERE ctid = ANY (ARRAY (SELECT ctid FROM " table " WHERE " condition " LIMIT " PRUNED_ROWS \
    " FOR UPDATE SKIP LOCKED))"

static const char *const prunings[] = {
    // The last revision of over an hour ago stays: in a quiet cluster it is the one that coordinators have.
    PRUNE("changes", "revision < (SELECT max(revision) FROM changes WHERE revision < " KM_SQL_NOW_US
                     " - 3600000000) ORDER BY revision"),
    PRUNE("replies", "create_time < " KM_SQL_NOW " - 86400"),
    // For a day its holder is told that the token has expired, not that it is unknown.
    PRUNE("tokens", "expire_time > 0 AND expire_time < " KM_SQL_NOW " - 86400"),
    PRUNE("token_origins", KM_SQL_UNUSED_TOKEN_ORIGIN),
    PRUNE("role_secrets", "expire_time > 0 AND expire_time < " KM_SQL_NOW),
    PRUNE("coordinators", "seen_us < " KM_SQL_NOW_US " - 60000000"),
    PRUNE("applied_revisions", "seen_us < " KM_SQL_NOW_US " - 60000000"),
    PRUNE("drains", "absent_since > 0 AND absent_since < " KM_SQL_NOW " - 86400"),
};

// If one table cannot be pruned, the others still are.
km_status km_store_prune(km_store *store, bool *more) {
    km_status outcome = KM_SUCCESS;
    *more = false;
    for (size_t i = 0; i < KM_COUNT(prunings); i++) {
        KM_AUTO(km_rows) rows = {0};
        km_status status = km_sql(store, prunings[i], NULL, &rows);
        if (outcome.code == KM_OK)
            outcome = status;
        if (rows.count > 0)
            *more = true;
    }
    return outcome;
}

// Only a key's record says which version is primary, and what state an object is in.
static KM_RESULT still_encrypts(km_store *store, const char *key_id, int64_t number, int64_t now, bool *out) {
    KM_AUTO(km_arena) arena = {0};
    km_stored_key stored;
    km_status status = km_store_read_key_settings_by_id(store, key_id, &arena, &stored);
    *out = false;
    // A key that is damaged or gone encrypts nothing.
    if (status.code == KM_DATA_LOSS || status.code == KM_NOT_FOUND)
        return KM_SUCCESS;
    KM_TRY(status);

    km_object_use use = km_object_use_of(stored.key);
    *out = stored.key->primary_version == number &&
           km_object_use_fault(&use, KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_ENCRYPT, now) == KM_OBJECT_FAULT_NONE;
    return KM_SUCCESS;
}

km_status km_store_list_keys_low_on_nonces(km_store *store, size_t limit, km_arena *arena, const char ***names,
                                           size_t *count) {
    enum { NAME, KEY_ID, NUMBER, NOW };
    enum { MOST_CANDIDATES = 1000 };
    KM_AUTO(km_rows) rows = {0};
    // A key whose next version is announced does not rotate.
    KM_TRY(km_sql(store,
                  "SELECT namespace || '/' || name, id, number, " KM_SQL_NOW
                  " FROM (SELECT key_id, max(number) AS number FROM key_versions WHERE " PAST_NONCE_ROTATION
                  " GROUP BY key_id ORDER BY key_id OFFSET 0) v,"
                  " LATERAL (SELECT * FROM keys WHERE id = v.key_id LIMIT 1) k"
                  " WHERE state = 'enabled' AND (promote_time > " KM_SQL_NOW " + " LONG_ANNOUNCEMENT_SECONDS
                  " OR promote_time = 0 AND (rotating_version = 0 OR version_count >= $2)"
                  " AND number = (SELECT max(number) FROM key_versions WHERE key_id = v.key_id))"
                  " ORDER BY promote_time LIMIT $1",
                  KM_VALUES(km_number_value(MOST_CANDIDATES), km_number_value(KM_MAX_KEY_VERSIONS)), &rows));

    *names = KM_ARENA_NEW(arena, const char *, rows.count);
    *count = 0;
    for (size_t row = 0; row < rows.count && *count < limit; row++) {
        bool in_use = false;
        KM_TRY(still_encrypts(store, km_rows_text(&rows, row, KEY_ID, arena), km_rows_number(&rows, row, NUMBER),
                              km_rows_number(&rows, row, NOW), &in_use));
        if (in_use)
            (*names)[(*count)++] = km_rows_text(&rows, row, NAME, arena);
    }
    return KM_SUCCESS;
}
