// Each statement has one sensible plan, whatever the statistics say: LATERAL with a LIMIT makes a look-up of each row,
// and "+ 0" keeps a condition on the term from choosing the wrong index.
#include "store/attribute_search.h"

#include "store/sql.h"

km_status km_store_list_index_prefixes(km_store *store, int64_t term, size_t limit, km_arena *arena,
                                       const char ***prefixes, size_t *count) {
#define FIRST_PREFIX(condition) \
    "(SELECT name_prefix FROM key_attributes WHERE term = $1" condition " ORDER BY name_prefix LIMIT 1)"
    static const char statement[] =
        "WITH RECURSIVE found (prefix) AS (" FIRST_PREFIX("") " UNION ALL SELECT name_prefix FROM found, LATERAL " //
        FIRST_PREFIX(" AND name_prefix > prefix") " following) SELECT prefix FROM found LIMIT $2";
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statement, KM_VALUES(km_number_value(term), km_number_value((int64_t)limit)), &rows));
    *prefixes = km_rows_texts(&rows, arena);
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_count_index_entries(km_store *store, const km_search_area *area, int64_t term, size_t limit,
                                       int64_t *count) {
    KM_AUTO(km_arena) arena = {0};
    return km_sql_number(store,
                         "SELECT count(*) FROM (SELECT FROM unnest($1) prefix, LATERAL (SELECT FROM key_attributes"
                         " WHERE term = $2 AND name_prefix = prefix ORDER BY creation_order LIMIT $3) each_prefix"
                         " LIMIT $3) counted",
                         KM_VALUES(km_text_array_value(area->prefixes, area->prefix_count, &arena),
                                   km_number_value(term), km_number_value((int64_t)limit)),
                         count);
}

#define ENTRY "key_id, name, creation_order, object_type"
#define FOLLOWS "(creation_order, key_id) < ($5, $6)"
#define NEWEST_FIRST " ORDER BY creation_order DESC, key_id DESC"
enum { KEY_ID, NAME, CREATION_ORDER, OBJECT_TYPE, TERMS_FOUND };

// The other terms are counted, and not required, so that the limit bounds the statement's work.
static const char read_entries[] =
    "SELECT " ENTRY ", CASE WHEN cardinality($8) = 1 THEN 1"
    " ELSE (SELECT count(*) FROM key_attributes WHERE key_id = page.key_id AND term + 0 = ANY ($8)) END"
    " FROM (SELECT " ENTRY " FROM unnest($2) prefix, LATERAL"
    "        (SELECT " ENTRY " FROM key_attributes WHERE term = $4 AND name_prefix = prefix AND " FOLLOWS NEWEST_FIRST
    "         LIMIT $7) each_prefix"
    "       UNION ALL"
    "       SELECT " ENTRY " FROM unnest($3) single, LATERAL"
    "        (SELECT id FROM keys WHERE namespace = $1 AND name = single AND state IN ('enabled', 'disabled') LIMIT 1) "
    "k,"
    "        LATERAL (SELECT " ENTRY " FROM key_attributes WHERE key_id = k.id AND term + 0 = $4 LIMIT 1) each_name"
    "       WHERE " FOLLOWS NEWEST_FIRST " LIMIT $7) page" NEWEST_FIRST;

km_status km_store_read_index_entries(km_store *store, const km_search_area *area, km_terms terms,
                                      const km_index_entry *after, size_t limit, km_arena *arena,
                                      km_index_entry **entries, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(
        km_sql(store, read_entries,
               KM_VALUES(km_text_value(area->namespace), km_text_array_value(area->prefixes, area->prefix_count, arena),
                         km_text_array_value(area->names, area->name_count, arena), km_number_value(terms.items[0]),
                         km_number_value(after->creation_order), km_text_value(after->key_id),
                         km_number_value((int64_t)limit), km_number_array_value(terms.items, terms.count, arena)),
               &rows));
    *entries = KM_ARENA_NEW(arena, km_index_entry, rows.count);
    for (size_t row = 0; row < rows.count; row++)
        (*entries)[row] =
            (km_index_entry){.key_id = km_rows_text(&rows, row, KEY_ID, arena),
                             .name = km_rows_text(&rows, row, NAME, arena),
                             .creation_order = km_rows_number(&rows, row, CREATION_ORDER),
                             .object_type = km_rows_number(&rows, row, OBJECT_TYPE),
                             .has_all_terms = km_rows_number(&rows, row, TERMS_FOUND) == (int64_t)terms.count};
    *count = rows.count;
    return KM_SUCCESS;
}
