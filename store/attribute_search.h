// Reads the index of attributes. Nothing that it gives is authenticated: check each entry against the key's record.
// All of it runs after km_transaction_begin_indexed_snapshot. Results live in the arena.
#pragma once

#include "store/attribute_terms.h"
#include "store/transaction.h"

// Where a search looks: at all keys under some values of km_index_name_prefix, and at single keys under others.
typedef struct {
    const char *namespace;
    const char **prefixes, **names; // Each once.
    size_t prefix_count, name_count;
} km_search_area;

typedef struct {
    const char *key_id, *name;
    int64_t creation_order, object_type;
    bool has_all_terms;
} km_index_entry;

// Up to `limit` of the prefixes under which some key has the term. It costs one look-up for each.
KM_RESULT km_store_list_index_prefixes(km_store *store, int64_t term, size_t limit, km_arena *arena,
                                       const char ***prefixes, size_t *count);
// How many keys under the area's prefixes have the term, counting no further than `limit`.
KM_RESULT km_store_count_index_entries(km_store *store, const km_search_area *area, int64_t term, size_t limit,
                                       int64_t *count);
// Up to `limit` keys that have the first term, newest first, from the one that follows `after`.
KM_RESULT km_store_read_index_entries(km_store *store, const km_search_area *area, km_terms terms,
                                      const km_index_entry *after, size_t limit, km_arena *arena,
                                      km_index_entry **entries, size_t *count);
