#include "store/certificate_chains.h"

#include <stdlib.h>

#include "common/crypto/key_type.h"
#include "store/row_mac.h"

#define TABLE "certificate_chains"
#define COLUMNS "key_id, number, pem, mac"
#define INSERT "INSERT INTO " TABLE " (" COLUMNS ") VALUES ($1, $2, $3, $4) ON CONFLICT (key_id, number) "
enum { KEY_ID, NUMBER, PEM };
enum { MAX_CHAINS = KM_MAX_KEY_VERSIONS + KM_MAX_TRIMMED_VERSIONS };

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

static KM_RESULT take_chain(km_store *store, const km_rows *rows, size_t row, Pb__Key *key,
                            const km_version_list *trimmed, km_arena *arena) {
    int64_t number = km_rows_number(rows, row, NUMBER);
    Pb__KeyVersion *version = find_version(key->versions, key->n_versions, number);
    if (!version && trimmed)
        version = find_version(trimmed->versions, trimmed->count, number);
    if (!version)
        return KM_SUCCESS;

    km_status status = km_row_check(store, TABLE, rows, row, KM_VALUES(km_text_value(key->id)));
    if (status.code == KM_DATA_LOSS)
        return km_fail(KM_DATA_LOSS,
                       "key '%.64s': the certificate chain of version %u fails authentication; replace or remove "
                       "it with 'kmsctl key set-certificate'",
                       key->name, version->number);
    KM_TRY(status);
    version->certificate_chain_pem = km_rows_text(rows, row, PEM, arena);
    return KM_SUCCESS;
}

// A symmetric key has no certificates. An object that is a certificate has no public key if OpenSSL cannot read that.
static bool may_have_chains(const Pb__Key *key) {
    return key->n_versions > 0 &&
           (key->versions[0]->public_key_pem[0] || strcmp(key->type, KM_CERTIFICATE_KEY_TYPE) == 0);
}

km_status km_store_load_certificate_chains(km_store *store, Pb__Key *key, const km_version_list *trimmed,
                                           km_arena *arena) {
    if (!may_have_chains(key))
        return KM_SUCCESS;
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " COLUMNS " FROM " TABLE " WHERE key_id = $1 ORDER BY number LIMIT $2",
                  KM_VALUES(km_text_value(key->id), km_number_value(MAX_CHAINS)), &rows));
    for (size_t row = 0; row < rows.count; row++)
        KM_TRY(take_chain(store, &rows, row, key, trimmed, arena));
    return KM_SUCCESS;
}

static km_value ids_of(km_stored_key *const *keys, size_t count, km_arena *arena) {
    const char **ids = KM_ARENA_NEW(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        ids[i] = keys[i]->key->id;
    return km_text_array_value(ids, count, arena);
}

#define ASKED_KEYS "unnest($1) WITH ORDINALITY AS asked (asked_id, place)"

km_status km_store_count_keys_within_chain_bytes(km_store *store, km_stored_key *const *keys, size_t count,
                                                 size_t max_bytes, size_t *out) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT (SELECT coalesce(sum(octet_length(pem)), 0)::bigint FROM " TABLE " WHERE key_id = asked_id)"
                  " FROM " ASKED_KEYS " ORDER BY place",
                  KM_VALUES(ids_of(keys, count, &arena)), &rows));
    size_t taken = 0;
    for (size_t bytes = 0; taken < KM_MIN(count, rows.count) && bytes < max_bytes; taken++)
        bytes += (size_t)km_rows_number(&rows, taken, 0);
    *out = taken;
    return KM_SUCCESS;
}

km_status km_store_load_certificate_chains_of_keys(km_store *store, km_stored_key *const *keys, size_t count,
                                                   km_arena *arena) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT " COLUMNS " FROM " ASKED_KEYS ","
                  " LATERAL (SELECT * FROM " TABLE
                  " WHERE key_id = asked_id ORDER BY number LIMIT $2) c ORDER BY place",
                  KM_VALUES(ids_of(keys, count, arena), km_number_value(MAX_CHAINS)), &rows));
    for (size_t i = 0, row = 0; i < count; i++)
        for (; row < rows.count && km_span_is(km_rows_span(&rows, row, KEY_ID), keys[i]->key->id); row++)
            if (may_have_chains(keys[i]->key))
                KM_TRY(take_chain(store, &rows, row, keys[i]->key, NULL, arena));
    return KM_SUCCESS;
}
