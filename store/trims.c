#include "store/trims.h"

#include "common/crypto/key_type.h"
#include "store/version_row.h"

uint64_t km_key_trimmed_count(const Pb__Key *key) {
    uint64_t count = 0;
    for (size_t i = 0; i < key->n_trims; i++)
        count += key->trims[i]->version_count;
    return count;
}

const Pb__KeyTrim *km_key_find_trim(const Pb__Key *key, uint32_t number) {
    for (size_t i = 0; i < key->n_trims; i++)
        if (key->trims[i]->first_version <= number && number <= key->trims[i]->last_version)
            return key->trims[i];
    return NULL;
}

km_status km_store_load_trimmed_versions(km_store *store, km_arena *arena, km_stored_key *stored) {
    const Pb__Key *key = stored->key;
    stored->trimmed = (km_version_list){0};
    if (key->n_trims == 0)
        return KM_SUCCESS;
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " KM_VERSION_ROW " FROM trimmed_versions WHERE key_id = $1 ORDER BY number LIMIT $2",
                  KM_VALUES(km_text_value(key->id), km_number_value(KM_MAX_TRIMMED_VERSIONS + 1)), &rows));
    if (rows.count != km_key_trimmed_count(key))
        return km_version_rows_wrong(key);
    KM_TRY(km_version_rows_decode(store, key, &rows, 1, key->latest_version, arena, &stored->trimmed));
    for (size_t i = 0; i < stored->trimmed.count; i++)
        if (!km_key_find_trim(key, stored->trimmed.versions[i]->number))
            return km_version_rows_wrong(key);
    return KM_SUCCESS;
}

km_status km_store_put_trimmed_version(km_store *store, const Pb__Key *key, const Pb__KeyVersion *version,
                                       const Pb__WrappedVersion *wrapped) {
    const Pb__KeyTrim *trim = km_key_find_trim(key, version->number);
    if (!trim)
        return km_version_rows_wrong(key);
    KM_AUTO(km_buffer) record = {0};
    km_pack(wrapped, &record);
    // A version that a restore brings back stays on its HSMs.
    KM_TRY(km_row_write(store, KM_VERSION_MAC_TABLE,
                        "WITH kept AS (DELETE FROM card_removals WHERE version_id = $3) "
                        "INSERT INTO trimmed_versions (" KM_VERSION_COLUMNS ", destroy_time)"
                        " VALUES ($1, $2, $3, $4, $5, $6, $7, 0) "
                        "ON CONFLICT (id) DO UPDATE SET (" KM_VERSION_COLUMNS ") = ($1, $2, $3, $4, $5, $6, $7)",
                        KM_VERSION_VALUES(key->id, version, wrapped, &record)));
    return km_sql(
        store, "UPDATE trimmed_versions SET encryptions = greatest(encryptions, $2), destroy_time = $3 WHERE id = $1",
        KM_VALUES(km_bytes_value(km_pb_span(wrapped->version_id)), km_number_value((int64_t)version->encryptions),
                  km_number_value(trim->destroy_time)),
        NULL);
}

static KM_RESULT add_trim(Pb__Key *key, const km_version_list *moved, int64_t destroy_time, km_arena *arena) {
    if (key->n_trims >= KM_MAX_KEY_TRIMS || km_key_trimmed_count(key) + moved->count > KM_MAX_TRIMMED_VERSIONS)
        return km_fail(KM_PRECONDITION,
                       "at most %d trims of a key, with %d versions in all, can wait at a time; try again when an "
                       "earlier trim's waiting period has ended",
                       KM_MAX_KEY_TRIMS, KM_MAX_TRIMMED_VERSIONS);
    Pb__KeyTrim *trim = km_pb_new(arena, &pb__key_trim__descriptor);
    trim->first_version = moved->versions[0]->number;
    trim->last_version = moved->versions[moved->count - 1]->number;
    trim->version_count = (uint32_t)moved->count;
    trim->destroy_time = destroy_time;

    Pb__KeyTrim **trims = KM_ARENA_NEW(arena, Pb__KeyTrim *, key->n_trims + 1);
    for (size_t i = 0; i < key->n_trims; i++)
        trims[i] = key->trims[i];
    trims[key->n_trims++] = trim;
    key->trims = trims;
    return KM_SUCCESS;
}

km_status km_store_trim(km_store *store, km_stored_key *stored, uint32_t below, int64_t destroy_time, km_arena *arena) {
    Pb__Key *key = stored->key;
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "WITH moved AS (DELETE FROM key_versions WHERE key_id = $1 AND number < $2 RETURNING " KM_VERSION_ROW
                  "), kept AS (INSERT INTO trimmed_versions (" KM_VERSION_ROW ", destroy_time) SELECT *, $3 FROM moved)"
                  " SELECT * FROM moved ORDER BY number",
                  KM_VALUES(km_text_value(key->id), km_number_value(below), km_number_value(destroy_time)), &rows));
    // The rows are checked because a forged one would lower the key's count, and so hide a row that was removed.
    km_version_list moved;
    KM_TRY(km_version_rows_decode(store, key, &rows, key->min_available_version, below - 1, arena, &moved));
    if (moved.count >= stored->version_count)
        return km_version_rows_wrong(key);
    key->min_available_version = below;
    if (moved.count == 0)
        return KM_SUCCESS;

    KM_TRY(add_trim(key, &moved, destroy_time, arena));
    stored->version_count -= (uint32_t)moved.count;
    // Release 1.0.0 would leave these rows out of a backup, and drop their wrapping key in a rewrap.
    return km_store_require_schema(store);
}

km_status km_store_move_back_trimmed_rows(km_store *store, const char *key_id, uint32_t from) {
    return km_sql(store,
                  "WITH moved AS (DELETE FROM trimmed_versions WHERE key_id = $1 AND number >= $2"
                  " RETURNING " KM_VERSION_ROW ") INSERT INTO key_versions (" KM_VERSION_ROW ") SELECT * FROM moved",
                  KM_VALUES(km_text_value(key_id), km_number_value(from)), NULL);
}

// Leaves only the first `count` trimmed versions in the key's trims.
static void shorten_trims(km_stored_key *stored, size_t count) {
    Pb__Key *key = stored->key;
    size_t trims = 0;
    for (size_t covered = 0; covered < count; trims++) {
        Pb__KeyTrim *trim = key->trims[trims];
        trim->version_count = (uint32_t)KM_MIN(trim->version_count, count - covered);
        covered += trim->version_count;
        trim->last_version = stored->trimmed.versions[covered - 1]->number;
    }
    key->n_trims = trims;
    stored->trimmed.count = count;
}

km_status km_store_untrim(km_store *store, km_stored_key *stored, uint32_t from, km_arena *arena, uint32_t *count) {
    Pb__Key *key = stored->key;
    KM_TRY(km_store_load_trimmed_versions(store, arena, stored));
    const km_version_list *trimmed = &stored->trimmed;
    size_t staying = 0;
    while (staying < trimmed->count && trimmed->versions[staying]->number < from)
        staying++;
    *count = (uint32_t)(trimmed->count - staying);
    if (*count == 0)
        return KM_SUCCESS;
    uint32_t limit = km_key_type_max_versions(key->type);
    if (stored->version_count + *count > limit)
        return km_fail(KM_PRECONDITION,
                       "a key has at most %u versions, so %u of the %u can come back; name the oldest one that is "
                       "needed as the minimum available version",
                       limit, limit - KM_MIN(stored->version_count, limit), *count);

    uint32_t oldest = trimmed->versions[staying]->number;
    KM_TRY(km_store_move_back_trimmed_rows(store, key->id, oldest));
    shorten_trims(stored, staying);
    key->min_available_version = oldest > 1 ? oldest : 0; // As in a key that was never trimmed.
    stored->version_count += *count;
    return KM_SUCCESS;
}

km_status km_store_destroy_trim(km_store *store, Pb__Key *key, size_t index) {
    const Pb__KeyTrim *trim = key->trims[index];
    KM_TRY(km_version_rows_destroy(
        store, key,
        "DELETE FROM trimmed_versions WHERE key_id = $1 AND number BETWEEN $2 AND $3 RETURNING " KM_VERSION_ROW,
        KM_VALUES(km_text_value(key->id), km_number_value(trim->first_version), km_number_value(trim->last_version))));
    key->n_trims--;
    memmove(&key->trims[index], &key->trims[index + 1], (key->n_trims - index) * sizeof *key->trims);
    return KM_SUCCESS;
}
