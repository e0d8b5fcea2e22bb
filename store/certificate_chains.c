#include "store/certificate_chains.h"

#include <stdlib.h>

#include "store/row_mac.h"

#define TABLE "certificate_chains"
#define INSERT "INSERT INTO " TABLE " (key_id, number, pem, mac) VALUES ($1, $2, $3, $4) ON CONFLICT (key_id, number) "

static KM_RESULT write_chain(km_store *store, const char *statement, const char *key_id, uint32_t number,
                             const char *pem) {
    KM_TRY(km_row_write(store, TABLE, statement,
                        KM_VALUES(km_text_value(key_id), km_number_value(number), km_text_value(pem))));
    // Release 1.0.0 would leave the row out of a backup.
    return km_store_require_schema(store);
}

km_status km_store_put_certificate_chain(km_store *store, const char *key_id, uint32_t number, const char *pem) {
    return write_chain(store, INSERT "DO UPDATE SET pem = $3, mac = $4", key_id, number, pem);
}

km_status km_store_restore_certificate_chain(km_store *store, const char *key_id, uint32_t number, const char *pem) {
    return write_chain(store, INSERT "DO NOTHING", key_id, number, pem);
}

km_status km_store_check_room_for_chain(km_store *store, const Pb__Key *key, uint32_t number, const char *pem) {
    int64_t others = 0;
    KM_TRY(km_sql_number(
        store, "SELECT coalesce(sum(octet_length(pem)), 0)::bigint FROM " TABLE " WHERE key_id = $1 AND number <> $2",
        KM_VALUES(km_text_value(key->id), km_number_value(number)), &others));
    if ((size_t)others + strlen(pem) > KM_MAX_KEY_CHAIN_BYTES)
        return km_fail(KM_PRECONDITION,
                       "the certificate chains of '%.64s' would be over the limit of %d bytes; remove those of old "
                       "versions with 'kmsctl key set-certificate --remove'",
                       key->name, KM_MAX_KEY_CHAIN_BYTES);
    return KM_SUCCESS;
}

km_status km_store_remove_certificate_chain(km_store *store, const Pb__Key *key, uint32_t number) {
    KM_AUTO(km_rows) removed = {0};
    KM_TRY(km_sql(store, "DELETE FROM " TABLE " WHERE key_id = $1 AND number = $2",
                  KM_VALUES(km_text_value(key->id), km_number_value(number)), &removed));
    if (removed.count == 0)
        return km_fail(KM_PRECONDITION, "version %u of the key '%s' has no certificate chain", number, key->name);
    return KM_SUCCESS;
}

km_status km_store_remove_unused_chains(km_store *store, const char *key_id) {
    return km_sql(store,
                  "DELETE FROM " TABLE " c WHERE key_id = $1"
                  " AND NOT EXISTS (SELECT FROM key_versions WHERE key_id = $1 AND number = c.number)"
                  " AND NOT EXISTS (SELECT FROM trimmed_versions WHERE key_id = $1 AND number = c.number)",
                  KM_VALUES(km_text_value(key_id)), NULL);
}

static int compare_number(const void *number, const void *version) {
    int64_t wanted = *(const int64_t *)number, found = (*(Pb__KeyVersion *const *)version)->number;
    return (wanted > found) - (wanted < found);
}

static Pb__KeyVersion *find_version(Pb__KeyVersion *const *versions, size_t count, int64_t number) {
    Pb__KeyVersion *const *found =
        count > 0 ? bsearch(&number, versions, count, sizeof(Pb__KeyVersion *), compare_number) : NULL;
    return found ? *found : NULL;
}

km_status km_store_load_certificate_chains(km_store *store, Pb__Key *key, const km_version_list *trimmed,
                                           km_arena *arena) {
    // A symmetric key has no certificates, and is spared the query.
    if (key->n_versions == 0 || !key->versions[0]->public_key_pem[0])
        return KM_SUCCESS;

    enum { NUMBER = 1, PEM };
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT key_id, number, pem, mac FROM " TABLE " WHERE key_id = $1 ORDER BY number LIMIT $2",
                  KM_VALUES(km_text_value(key->id), km_number_value(KM_MAX_KEY_VERSIONS + KM_MAX_TRIMMED_VERSIONS)),
                  &rows));
    for (size_t row = 0; row < rows.count; row++) {
        int64_t number = km_rows_number(&rows, row, NUMBER);
        Pb__KeyVersion *version = find_version(key->versions, key->n_versions, number);
        if (!version && trimmed)
            version = find_version(trimmed->versions, trimmed->count, number);
        if (!version)
            continue;

        km_status status = km_row_check(store, TABLE, &rows, row, KM_VALUES(km_text_value(key->id)));
        if (status.code == KM_DATA_LOSS)
            return km_fail(KM_DATA_LOSS,
                           "key '%.64s': the certificate chain of version %u fails authentication; replace or remove "
                           "it with 'kmsctl key set-certificate'",
                           key->name, version->number);
        KM_TRY(status);
        version->certificate_chain_pem = km_rows_text(&rows, row, PEM, arena);
    }
    return KM_SUCCESS;
}
