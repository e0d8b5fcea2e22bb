#include "store/attribute_index.h"

#include "common/objects/object_name.h"
#include "store/attribute_terms.h"
#include "store/presence.h"
#include "store/sql.h"
#include "store/unique_names.h"

#define COLUMNS "key_id, term, name_prefix, creation_order, name, object_type"
enum { TERM = 1, NAME_PREFIX, CREATION_ORDER, NAME, OBJECT_TYPE };

// How a key's rows differ from those that its record calls for.
typedef struct {
    km_terms missing, stale;
    bool had_rows;
} difference;

static bool describes(const km_rows *rows, size_t row, const Pb__Key *key) {
    return km_span_equal(km_rows_span(rows, row, NAME_PREFIX), km_index_name_prefix(km_span_of(key->name))) &&
           km_rows_number(rows, row, CREATION_ORDER) == key->creation_order &&
           km_span_is(km_rows_span(rows, row, NAME), key->name) &&
           km_rows_number(rows, row, OBJECT_TYPE) == km_index_object_type(KM_ATTRIBUTES_OF(key));
}

static KM_RESULT compare(km_store *store, const km_stored_key *stored, km_arena *arena, difference *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT " COLUMNS " FROM key_attributes WHERE key_id = $1",
                  KM_VALUES(km_text_value(stored->key->id)), &rows));
    km_terms wanted = km_terms_of_key(stored->namespace, stored->key, arena);
    km_terms sound = {.items = KM_ARENA_NEW(arena, int64_t, rows.count)};
    *out = (difference){.missing.items = KM_ARENA_NEW(arena, int64_t, wanted.count),
                        .stale.items = KM_ARENA_NEW(arena, int64_t, rows.count),
                        .had_rows = rows.count > 0};

    for (size_t row = 0; row < rows.count; row++) {
        int64_t term = km_rows_number(&rows, row, TERM);
        km_terms *list = km_terms_include(wanted, term) && describes(&rows, row, stored->key) ? &sound : &out->stale;
        list->items[list->count++] = term;
    }
    for (size_t i = 0; i < wanted.count; i++)
        if (!km_terms_include(sound, wanted.items[i]))
            out->missing.items[out->missing.count++] = wanted.items[i];
    return KM_SUCCESS;
}

static KM_RESULT apply(km_store *store, const Pb__Key *key, const difference *change, km_arena *arena) {
    // With "+ 0" the planner cannot choose the other index, where a term may have any number of rows.
    if (change->stale.count > 0)
        KM_TRY(km_sql(
            store, "DELETE FROM key_attributes WHERE key_id = $1 AND term + 0 = ANY ($2)",
            KM_VALUES(km_text_value(key->id), km_number_array_value(change->stale.items, change->stale.count, arena)),
            NULL));
    if (change->missing.count == 0)
        return KM_SUCCESS;
    return km_sql(store, "INSERT INTO key_attributes (" COLUMNS ") SELECT $1, unnest($2), $3, $4, $5, $6",
                  KM_VALUES(km_text_value(key->id),
                            km_number_array_value(change->missing.items, change->missing.count, arena),
                            km_text_value(km_arena_text(arena, km_index_name_prefix(km_span_of(key->name)))),
                            km_number_value(key->creation_order), km_text_value(key->name),
                            km_number_value(km_index_object_type(KM_ATTRIBUTES_OF(key)))),
                  NULL);
}

static KM_RESULT check_new_names(km_store *store, const km_stored_key *stored, km_terms added, km_arena *arena,
                                 km_object_fault *fault) {
    for (size_t i = 0; i < stored->key->n_attributes; i++) {
        const Pb__Attribute *attribute = stored->key->attributes[i];
        if (!km_attribute_is(attribute, KM_TAG_NAME) ||
            !km_terms_include(added,
                              km_term_of_name(stored->namespace, km_attribute_field(attribute, KM_TAG_NAME_VALUE))))
            continue;
        km_name_holder holder;
        KM_TRY(km_store_find_name_holder(store, stored, attribute, arena, &holder));

        // Neither the other object nor the Name is shown: the caller may have no right to describe either object.
        if (holder.key) {
            *fault = KM_OBJECT_FAULT_NAME_TAKEN;
            return km_fail(KM_EXISTS, "another object of the scope '%.*s' has the same Name; rename one of them",
                           KM_SHOW(km_object_name_scope(km_span_of(stored->key->name))));
        }
        if (holder.in_doubt)
            return km_fail(KM_DATA_LOSS, "an object whose record is missing or damaged may have the same Name; run "
                                         "'kmsctl doctor'");
    }
    return KM_SUCCESS;
}

km_status km_store_index_key(km_store *store, const km_stored_key *stored, km_object_fault *fault) {
    KM_AUTO(km_arena) arena = {0};
    difference change;
    KM_TRY(compare(store, stored, &arena, &change));
    if (!change.had_rows)
        KM_TRY(km_store_require_upgrade(store, KM_ATTRIBUTES_FEATURE));
    KM_TRY(check_new_names(store, stored, change.missing, &arena, fault));
    return apply(store, stored->key, &change, &arena);
}

km_status km_store_batch_key_index(km_row_batch *batch, const km_stored_key *stored) {
    KM_AUTO(km_arena) arena = {0};
    const Pb__Key *key = stored->key;
    const char *prefix = km_arena_text(&arena, km_index_name_prefix(km_span_of(key->name)));
    km_terms terms = km_terms_of_key(stored->namespace, key, &arena);
    for (size_t i = 0; i < terms.count; i++)
        KM_TRY(
            km_row_batch_add(batch, "key_attributes", COLUMNS,
                             KM_VALUES(km_text_value(key->id), km_number_value(terms.items[i]), km_text_value(prefix),
                                       km_number_value(key->creation_order), km_text_value(key->name),
                                       km_number_value(km_index_object_type(KM_ATTRIBUTES_OF(key))))));
    return KM_SUCCESS;
}

km_status km_store_check_key_index(km_store *store, const km_stored_key *stored, bool *sound) {
    KM_AUTO(km_arena) arena = {0};
    difference change;
    KM_TRY(compare(store, stored, &arena, &change));
    *sound = change.missing.count == 0 && change.stale.count == 0;
    return KM_SUCCESS;
}

km_status km_store_repair_key_index(km_store *store, const km_stored_key *stored) {
    KM_AUTO(km_arena) arena = {0};
    difference change;
    KM_TRY(compare(store, stored, &arena, &change));
    return apply(store, stored->key, &change, &arena);
}

km_status km_store_count_stray_index_rows(km_store *store, bool drop, int64_t *count) {
#define STRAY_ROWS "FROM key_attributes WHERE NOT EXISTS (SELECT FROM keys WHERE id = key_id)"
    return km_sql_number(store,
                         drop ? "WITH gone AS (DELETE " STRAY_ROWS " RETURNING 1) SELECT count(*) FROM gone"
                              : "SELECT count(*) " STRAY_ROWS,
                         NULL, count);
}
