// The rows of the table "keys".
#include "store/keys.h"

#include "common/base/clock.h"
#include "common/base/name.h"
#include "common/objects/object_use.h"
#include "store/attribute_index.h"
#include "store/namespaces.h"
#include "store/published_keys.h"
#include "store/row_mac.h"
#include "store/trims.h"

#define COLUMNS                                                                                                \
    "namespace, name, id, state, revision, version_count, next_version, latest_time, promote_time, due_time, " \
    "rotating_version, was_disabled, record, mac"
#define PLACES "$1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14"
enum {
    NAMESPACE,
    NAME,
    ID,
    REVISION = 4,
    VERSION_COUNT,
    NEXT_VERSION,
    LATEST_TIME,
    PROMOTE_TIME,
    WAS_DISABLED = 11,
    RECORD
};

// Spelled as in the partial indexes.
#define LIVE "state IN ('enabled', 'disabled')"
#define GONE "state IN ('deleted', 'destroyed')"

static const char *const state_names[] = {
    [PB__KEY_STATE__KEY_STATE_ENABLED] = "enabled",
    [PB__KEY_STATE__KEY_STATE_DISABLED] = "disabled",
    [PB__KEY_STATE__KEY_STATE_DELETED] = "deleted",
    [PB__KEY_STATE__KEY_STATE_DESTROYED] = "destroyed",
};

static KM_RESULT decode_key(km_store *store, const km_rows *rows, size_t row, const km_value *identity, km_arena *arena,
                            km_stored_key *out) {
    km_status status = km_row_check(store, "keys", rows, row, identity);
    if (status.code == KM_DATA_LOSS)
        return km_fail(KM_DATA_LOSS, "key '%.*s': %s", KM_SHOW(km_rows_span(rows, row, NAME)), status.message);
    KM_TRY(status);
    *out = (km_stored_key){
        .namespace = km_rows_text(rows, row, NAMESPACE, arena),
        .revision = km_rows_number(rows, row, REVISION),
        .version_count = (uint32_t)km_rows_number(rows, row, VERSION_COUNT),
        .next_version = (uint32_t)km_rows_number(rows, row, NEXT_VERSION),
        .latest_time = km_rows_number(rows, row, LATEST_TIME),
        .promote_time = km_rows_number(rows, row, PROMOTE_TIME),
        .was_disabled = km_rows_number(rows, row, WAS_DISABLED),
    };
    KM_TRY(km_rows_message(rows, row, RECORD, &pb__key__descriptor, arena, &out->key));
    out->key->promote_time = out->promote_time;
    return KM_SUCCESS;
}

// Leaves out->key NULL if there is none.
static KM_RESULT read_one(km_store *store, const char *statement, const km_value *values, const km_value *identity,
                          km_arena *arena, km_stored_key *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statement, values, &rows));
    *out = (km_stored_key){0};
    return rows.count > 0 ? decode_key(store, &rows, 0, identity, arena, out) : KM_SUCCESS;
}

km_status km_store_read_key_settings(km_store *store, const char *namespace, const char *name, km_arena *arena,
                                     km_stored_key *out) {
    const km_value *identity = KM_VALUES(km_text_value(namespace), km_text_value(name));
    KM_TRY(read_one(store, "SELECT " COLUMNS " FROM keys WHERE namespace = $1 AND name = $2 AND " LIVE, identity,
                    identity, arena, out));
    if (!out->key || out->key->state > PB__KEY_STATE__KEY_STATE_DISABLED)
        return km_key_missing(km_span_of(name));
    return KM_SUCCESS;
}

km_status km_store_read_key_settings_by_id(km_store *store, const char *id, km_arena *arena, km_stored_key *out) {
    KM_TRY(
        read_one(store, "SELECT " COLUMNS " FROM keys WHERE id = $1", KM_VALUES(km_text_value(id)), NULL, arena, out));
    if (!out->key || strcmp(out->key->id, id) != 0)
        return km_fail(KM_NOT_FOUND, "no key has the id %.32s", id);
    return KM_SUCCESS;
}

km_status km_store_read_many_key_settings(km_store *store, const char *const *ids, size_t count, km_arena *arena,
                                          km_stored_key **out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT " COLUMNS " FROM unnest($1) WITH ORDINALITY AS asked (key_id, place),"
                  " LATERAL (SELECT * FROM keys WHERE id = key_id LIMIT 1) k ORDER BY place",
                  KM_VALUES(km_text_array_value(ids, count, arena)), &rows));
    *out = KM_ARENA_NEW(arena, km_stored_key, count);
    for (size_t i = 0, row = 0; i < count && row < rows.count; i++)
        if (km_span_is(km_rows_span(&rows, row, ID), ids[i]))
            KM_TRY(decode_key(store, &rows, row++, NULL, arena, &(*out)[i]));
    return KM_SUCCESS;
}

km_status km_store_read_key(km_store *store, const char *namespace, const char *name, km_arena *arena,
                            km_stored_key *out) {
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_store_read_key_settings(store, namespace, name, arena, out));
    return km_store_load_versions(store, arena, out);
}

km_status km_store_read_key_by_id(km_store *store, const char *id, km_arena *arena, km_stored_key *out) {
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_store_read_key_settings_by_id(store, id, arena, out));
    KM_TRY(km_store_load_versions(store, arena, out));
    return km_store_load_trimmed_versions(store, arena, out);
}

km_status km_store_read_deleted_key(km_store *store, const char *namespace, const char *name, const char *id,
                                    km_arena *arena, km_stored_key *out) {
    KM_TRY(read_one(store,
                    "SELECT " COLUMNS " FROM keys WHERE namespace = $1 AND name = $2 AND $3 IN ('', id) AND " GONE
                    " ORDER BY state, revision DESC LIMIT 1",
                    KM_VALUES(km_text_value(namespace), km_text_value(name), km_text_value(id)),
                    KM_VALUES(km_text_value(namespace), km_text_value(name)), arena, out));
    if (!out->key || out->key->state < PB__KEY_STATE__KEY_STATE_DELETED)
        return km_fail(KM_NOT_FOUND, "no deleted key named '%s'%s; run 'kmsctl key list --deleted' to see them", name,
                       id[0] ? " has that id" : "");
    return KM_SUCCESS;
}

km_status km_store_find_key(km_store *store, const char *namespace, const char *name, km_arena *arena,
                            km_key_record *out) {
    km_stored_key stored;
    KM_TRY(km_store_read_key(store, namespace, name, arena, &stored));
    *out = (km_key_record){.key = stored.key, .versions = stored.versions};
    return KM_SUCCESS;
}

// '~' sorts after every character of a name.
#define MATCHING_NAMES                                                                                \
    " FROM keys WHERE namespace = $1 AND name >= greatest($2 COLLATE \"C\", $3) AND name < $2 || '~'" \
    " AND strpos(lower(name), lower($6 COLLATE \"C\")) > 0 AND "
#define PAGE "SELECT " COLUMNS MATCHING_NAMES "(name, id) > ($3, $4) AND "

static const char *listing_statement(const km_key_query *query) {
    if (query->deleted)
        return PAGE GONE " ORDER BY name, id LIMIT $5";
    if (!query->name_contains || !query->name_contains[0])
        return PAGE LIVE " ORDER BY name LIMIT $5";
    // A search may pass over every name. The inner query can read those from the index alone, without their rows.
    return "SELECT " COLUMNS " FROM keys WHERE namespace = $1 AND " LIVE
           " AND name = ANY (ARRAY(SELECT name" MATCHING_NAMES "name > $3 AND " LIVE
           " ORDER BY name LIMIT $5)) ORDER BY name";
}

km_status km_store_list_keys(km_store *store, const km_key_query *query, km_arena *arena, km_stored_key **out,
                             size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, listing_statement(query),
                  KM_VALUES(km_text_value(query->namespace), km_text_value(query->prefix),
                            km_text_value(query->after_name), km_text_value(query->after_id),
                            km_number_value((int64_t)query->limit), km_text_value(query->name_contains ?: "")),
                  &rows));
    km_stored_key *keys = KM_ARENA_NEW(arena, km_stored_key, rows.count);
    for (size_t row = 0; row < rows.count; row++)
        KM_TRY(decode_key(store, &rows, row, KM_VALUES(km_text_value(query->namespace)), arena, &keys[row]));
    *out = keys;
    *count = rows.count;
    return KM_SUCCESS;
}

static KM_RESULT name_taken(const char *name) {
    return km_fail(KM_EXISTS, "a key named '%s' exists already", name);
}

km_status km_store_check_key_name_free(km_store *store, const char *namespace, const char *name) {
    KM_TRY(km_store_find_namespace(store, namespace, NULL));
    int64_t count = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM keys WHERE namespace = $1 AND name = $2 AND " LIVE,
                         KM_VALUES(km_text_value(namespace), km_text_value(name)), &count));
    return count == 0 ? KM_SUCCESS : name_taken(name);
}

static bool rotates_by_itself(const Pb__Key *key) {
    return key->state == PB__KEY_STATE__KEY_STATE_ENABLED && key->rotation_allowed;
}

int64_t km_stored_key_rotation_time(const km_stored_key *stored) {
    if (!rotates_by_itself(stored->key) || stored->key->rotation_period_seconds == 0)
        return 0;
    return stored->latest_time + (int64_t)stored->key->rotation_period_seconds;
}

// When housekeeping must next look at the key, or 0.
static int64_t due_time(const km_stored_key *stored) {
    if (stored->key->state == PB__KEY_STATE__KEY_STATE_DESTROYED)
        return 0;
    if (stored->key->state == PB__KEY_STATE__KEY_STATE_DELETED)
        return stored->key->destroy_time;
    return stored->promote_time ? stored->promote_time : km_stored_key_rotation_time(stored);
}

// A revision is a time in microseconds that never repeats, so it orders even the keys of one second.
static int64_t creation_order(km_store *store, const km_stored_key *stored) {
    bool is_new = stored->revision == 0;
    return is_new ? km_store_open_change(store)->revision : KM_MAX(stored->key->create_time * KM_US_PER_SECOND, 1);
}

km_status km_store_put_key(km_store *store, const km_stored_key *stored) {
    km_object_fault fault = KM_OBJECT_FAULT_NONE;
    return km_store_put_object(store, stored, &fault);
}

km_status km_store_put_object(km_store *store, const km_stored_key *stored, km_object_fault *fault) {
    KM_TRY(km_store_put_key_unindexed(store, stored));
    return stored->key->creation_order ? km_store_index_key(store, stored, fault) : KM_SUCCESS;
}

km_status km_store_put_key_unindexed(km_store *store, const km_stored_key *stored) {
    if (stored->key->n_attributes > 0 && !stored->key->creation_order)
        stored->key->creation_order = creation_order(store, stored);
    Pb__Key key = *stored->key;
    key.n_versions = 0;
    key.last_use_time = 0; // It has a table of its own.
    key.promote_time = 0;  // It has a column, which is all that release 1.0.0 keeps up to date.
    KM_AUTO(km_buffer) record = {0};
    km_pack_record(&key, km_key_is_object(&key), &record);

    // The version whose count of encryptions can start a rotation. A convergent key has none: its users search by
    // ciphertext, and would silently stop finding their data.
    bool rotates_by_count = rotates_by_itself(&key) && !key.convergent && !stored->promote_time;
    uint32_t rotating_version = rotates_by_count ? key.latest_version : 0;
    km_status status = km_row_write(
        store, "keys",
        "INSERT INTO keys (" COLUMNS ") VALUES (" PLACES ") "
        "ON CONFLICT (id) DO UPDATE SET (" COLUMNS ", claimed_until) = (" PLACES ", 0)",
        KM_VALUES(km_text_value(stored->namespace), km_text_value(key.name), km_text_value(key.id),
                  km_text_value(state_names[key.state]), km_number_value(km_store_open_change(store)->revision),
                  km_number_value(stored->version_count), km_number_value(stored->next_version),
                  km_number_value(stored->latest_time), km_number_value(stored->promote_time),
                  km_number_value(due_time(stored)), km_number_value(rotating_version),
                  km_number_value(stored->was_disabled), km_bytes_value(km_buffer_span(&record))));
    if (status.code == KM_EXISTS)
        return name_taken(key.name);
    KM_TRY(status);
    if (key.published)
        KM_TRY(km_store_add_published_key(store, key.id));
    return km_store_note_change(store, KM_CHANGED_KEY, stored->namespace, key.name);
}
