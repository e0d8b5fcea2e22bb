#include "store/kmip_names.h"

#include "store/sql.h"

enum { KIND, NAME, NAMESPACE, ROLE };

typedef struct {
    const char *kind, *name;
} entry;

static size_t count_entries(const Pb__KmipBinding *binding) {
    return binding ? binding->n_certificate_names + binding->n_common_names : 0;
}

static entry entry_at(const Pb__KmipBinding *binding, size_t i) {
    if (i >= binding->n_certificate_names)
        return (entry){.kind = "common", .name = binding->common_names[i - binding->n_certificate_names]};
    const char *name = binding->certificate_names[i];
    return (entry){.kind = strchr(name, '*') ? "pattern" : "name", .name = name};
}

// A role may have the same name twice.
static KM_RESULT add_entry(km_store *store, const char *namespace, const char *role, entry added) {
    KM_AUTO(km_rows) owner = {0};
    KM_TRY(km_sql(
        store,
        "INSERT INTO kmip_names (kind, name, namespace, role) VALUES ($1, $2, $3, $4) "
        "ON CONFLICT (kind, name) DO UPDATE SET kind = $1 RETURNING kind, name, namespace, role",
        KM_VALUES(km_text_value(added.kind), km_text_value(added.name), km_text_value(namespace), km_text_value(role)),
        &owner));
    km_span its_namespace = km_rows_span(&owner, 0, NAMESPACE), its_role = km_rows_span(&owner, 0, ROLE);
    if (km_span_is(its_namespace, namespace) && km_span_is(its_role, role))
        return KM_SUCCESS;
    return km_fail(KM_EXISTS,
                   "the KMIP name '%.64s' is bound to the role '%.*s' of the namespace '%.*s'; a certificate must "
                   "match only one role",
                   added.name, KM_SHOW(its_role), KM_SHOW(its_namespace));
}

static KM_RESULT check_limits(km_store *store) {
    KM_AUTO(km_rows) counts = {0};
    KM_TRY(km_sql(store, "SELECT count(*), count(*) FILTER (WHERE kind = 'pattern') FROM kmip_names", NULL, &counts));
    if (km_rows_number(&counts, 0, 0) > KM_MAX_KMIP_NAMES || km_rows_number(&counts, 0, 1) > KM_MAX_KMIP_PATTERNS)
        return km_fail(KM_PRECONDITION,
                       "a cluster's KMIP bindings hold at most %d names, of which %d may have a '*'; remove some first",
                       KM_MAX_KMIP_NAMES, KM_MAX_KMIP_PATTERNS);
    return KM_SUCCESS;
}

km_status km_store_index_kmip_names(km_store *store, const char *namespace, const Pb__Role *role) {
    KM_TRY(km_sql(store, "DELETE FROM kmip_names WHERE namespace = $1 AND role = $2",
                  KM_VALUES(km_text_value(namespace), km_text_value(role->name)), NULL));
    for (size_t i = 0; i < count_entries(role->kmip); i++)
        KM_TRY(add_entry(store, namespace, role->name, entry_at(role->kmip, i)));
    return role->kmip ? check_limits(store) : KM_SUCCESS;
}

static km_kmip_name *read_names(const km_rows *rows, km_arena *arena) {
    km_kmip_name *names = KM_ARENA_NEW(arena, km_kmip_name, rows->count);
    for (size_t row = 0; row < rows->count; row++)
        names[row] = (km_kmip_name){.name = km_rows_text(rows, row, NAME, arena),
                                    .namespace = km_rows_text(rows, row, NAMESPACE, arena),
                                    .role = km_rows_text(rows, row, ROLE, arena),
                                    .is_pattern = km_span_is(km_rows_span(rows, row, KIND), "pattern")};
    return names;
}

km_status km_store_find_kmip_names(km_store *store, const char *names, const char *common_name, km_arena *arena,
                                   km_kmip_name **out, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT kind, name, namespace, role FROM kmip_names WHERE kind = 'pattern'"
                  " OR (kind = 'name' AND name = ANY (string_to_array($1, ' '))) OR (kind = 'common' AND name = $2)"
                  " ORDER BY kind, name LIMIT $3",
                  KM_VALUES(km_text_value(names), km_text_value(common_name), km_number_value(KM_MAX_KMIP_NAMES)),
                  &rows));
    *out = read_names(&rows, arena);
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_list_kmip_certificate_names(km_store *store, km_arena *arena, km_kmip_name **out, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT kind, name, namespace, role FROM kmip_names WHERE kind <> 'common'"
                  " ORDER BY kind, name LIMIT $1",
                  KM_VALUES(km_number_value(KM_MAX_KMIP_NAMES)), &rows));
    *out = read_names(&rows, arena);
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_kmip_names_agree(km_store *store, const char *namespace, const char *role,
                                    const Pb__KmipBinding *binding, bool *out) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT kind, name FROM kmip_names WHERE namespace = $1 AND role = $2 LIMIT $3",
                  KM_VALUES(km_text_value(namespace), km_text_value(role), km_number_value(KM_MAX_KMIP_NAMES)), &rows));
    // No two rows are alike, so no entry is counted twice.
    size_t indexed_entries = 0, stray_rows = 0;
    for (size_t row = 0; row < rows.count; row++) {
        size_t before = indexed_entries;
        for (size_t i = 0; i < count_entries(binding); i++) {
            entry wanted = entry_at(binding, i);
            if (km_span_is(km_rows_span(&rows, row, KIND), wanted.kind) &&
                km_span_is(km_rows_span(&rows, row, NAME), wanted.name))
                indexed_entries++;
        }
        if (indexed_entries == before)
            stray_rows++;
    }
    *out = stray_rows == 0 && indexed_entries == count_entries(binding);
    return KM_SUCCESS;
}
