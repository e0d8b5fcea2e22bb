#include "store/role_secrets.h"

#include "store/replies.h"
#include "store/row_mac.h"

#define COLUMNS "hash, namespace, role, accessor, expire_time, record, mac"
#define LIVE_OF_ROLE " WHERE namespace = $1 AND role = $2 AND (expire_time = 0 OR expire_time > " KM_SQL_NOW ")"
enum { HASH, NAMESPACE, ROLE, ACCESSOR, EXPIRE_TIME, RECORD };

bool km_role_secret_has_expired(const Pb__RoleSecret *secret, int64_t now) {
    return secret->expire_time && secret->expire_time <= now;
}

km_status km_store_check_role_secret_room(km_store *store, const char *namespace, const char *role) {
    int64_t count = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM role_secrets" LIVE_OF_ROLE,
                         KM_VALUES(km_text_value(namespace), km_text_value(role)), &count));
    if (count >= KM_MAX_ROLE_SECRETS)
        return km_fail(KM_PRECONDITION, "a role has at most %d secrets; revoke some, and give new ones a lifetime",
                       KM_MAX_ROLE_SECRETS);
    return KM_SUCCESS;
}

km_status km_store_put_role_secret(km_store *store, const char *namespace, km_span hash, const Pb__RoleSecret *secret) {
    KM_AUTO(km_buffer) record = {0};
    km_pack(secret, &record);
    return km_row_write(store, "role_secrets",
                        "INSERT INTO role_secrets (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7) "
                        "ON CONFLICT (hash) DO UPDATE SET (" COLUMNS ") = ($1, $2, $3, $4, $5, $6, $7)",
                        KM_VALUES(km_bytes_value(hash), km_text_value(namespace), km_text_value(secret->role),
                                  km_text_value(secret->accessor), km_number_value(secret->expire_time),
                                  km_bytes_value(km_buffer_span(&record))));
}

km_status km_store_find_role_secret(km_store *store, const char *namespace, km_span hash, km_arena *arena,
                                    Pb__RoleSecret **out) {
    const km_value *identity = KM_VALUES(km_bytes_value(hash), km_text_value(namespace));
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " COLUMNS " FROM role_secrets WHERE hash = $1 AND namespace = $2", identity, &rows));
    if (rows.count == 0)
        return km_fail(KM_NOT_FOUND, "the secret is not known");
    KM_TRY(km_row_check(store, "role_secrets", &rows, 0, identity));
    return km_rows_message(&rows, 0, RECORD, &pb__role_secret__descriptor, arena, out);
}

// Only the retries of logins need a secret that was used up, so it is kept and pruned as their replies are. No real
// caller has this name: it is neither as long as a token's hash, nor does it start with "login ".
static km_attempt using_up(const char *namespace, km_span hash) {
    return (km_attempt){
        .caller = km_span_of("used-up secret v1"), .idempotency_id = hash, .namespace = namespace, .method = ""};
}

km_status km_store_use_up_role_secret(km_store *store, const char *namespace, km_span hash,
                                      const Pb__RoleSecret *secret) {
    KM_TRY(km_store_delete_role_secret(store, namespace, secret->role, secret->accessor));
    km_attempt attempt = using_up(namespace, hash);
    return km_store_put_reply(store, &attempt, secret);
}

km_status km_store_find_used_up_role_secret(km_store *store, const char *namespace, km_span hash, km_arena *arena,
                                            Pb__RoleSecret **out) {
    km_attempt attempt = using_up(namespace, hash);
    return km_store_find_reply(store, &attempt, &pb__role_secret__descriptor, arena, out);
}

km_status km_store_list_role_secrets(km_store *store, const char *namespace, const char *role, km_arena *arena,
                                     km_stored_role_secret **out, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " COLUMNS " FROM role_secrets" LIVE_OF_ROLE " ORDER BY accessor LIMIT $3",
                  KM_VALUES(km_text_value(namespace), km_text_value(role), km_number_value(KM_MAX_ROLE_SECRETS)),
                  &rows));
    km_stored_role_secret *all = KM_ARENA_NEW(arena, km_stored_role_secret, rows.count);
    for (size_t row = 0; row < rows.count; row++) {
        all[row].hash = km_arena_copy(arena, km_rows_span(&rows, row, HASH));
        all[row].accessor = km_rows_text(&rows, row, ACCESSOR, arena);
        const km_value *identity =
            KM_VALUES(km_bytes_value(all[row].hash), km_text_value(namespace), km_text_value(role));
        km_status status = km_row_check(store, "role_secrets", &rows, row, identity);
        if (status.code == KM_DATA_LOSS)
            continue;
        KM_TRY(status);
        KM_TRY(km_rows_message(&rows, row, RECORD, &pb__role_secret__descriptor, arena, &all[row].secret));
    }
    *out = all;
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_delete_role_secret(km_store *store, const char *namespace, const char *role, const char *accessor) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "DELETE FROM role_secrets WHERE namespace = $1 AND role = $2 AND accessor = $3",
                  KM_VALUES(km_text_value(namespace), km_text_value(role), km_text_value(accessor)), &rows));
    // The accessor is not repeated: it may be a secret that was given in its place.
    if (rows.count == 0)
        return km_fail(KM_NOT_FOUND, "the role has no secret with that accessor; run 'kmsctl role secrets %.128s'",
                       role);
    return KM_SUCCESS;
}

km_status km_store_delete_role_secrets(km_store *store, const char *namespace, const char *role, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "DELETE FROM role_secrets WHERE namespace = $1 AND role = $2",
                  KM_VALUES(km_text_value(namespace), km_text_value(role)), &rows));
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_delete_all_role_secrets(km_store *store, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "DELETE FROM role_secrets", NULL, &rows));
    *count = rows.count;
    return KM_SUCCESS;
}
