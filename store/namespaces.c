#include "store/namespaces.h"

#include "store/sql.h"

// Coordinators keep track of whether this one namespace exists.
static KM_RESULT note_if_root(km_store *store, const char *name) {
    return strcmp(name, KM_VAULT_ROOT_NAMESPACE) == 0 ? km_store_note_change(store, KM_CHANGED_CLUSTER, "", "")
                                                      : KM_SUCCESS;
}

km_status km_store_create_namespace(km_store *store, const Pb__Namespace *namespace) {
    int64_t count = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM namespaces WHERE name <> $1",
                         KM_VALUES(km_text_value(namespace->name)), &count));
    if (count >= KM_MAX_NAMESPACES)
        return km_fail(KM_PRECONDITION, "a cluster holds at most %d namespaces; delete one first", KM_MAX_NAMESPACES);
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "INSERT INTO namespaces (name, create_time) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                  KM_VALUES(km_text_value(namespace->name), km_number_value(namespace->create_time)), &rows));
    if (rows.count == 0)
        return km_fail(KM_EXISTS, "a namespace named '%s' exists already", namespace->name);
    return note_if_root(store, namespace->name);
}

km_status km_store_find_namespace(km_store *store, const char *name, int64_t *create_time) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT create_time FROM namespaces WHERE name = $1", KM_VALUES(km_text_value(name)), &rows));
    if (rows.count == 0)
        return km_fail(KM_NOT_FOUND, "no namespace named '%.128s'; run 'kmsctl namespace list' to see the names", name);
    if (create_time)
        *create_time = km_rows_number(&rows, 0, 0);
    return KM_SUCCESS;
}

km_status km_store_list_namespaces(km_store *store, km_arena *arena, Pb__Namespace ***out, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT name, create_time FROM namespaces ORDER BY name LIMIT $1",
                  KM_VALUES(km_number_value(KM_MAX_NAMESPACES)), &rows));
    *out = KM_ARENA_NEW(arena, Pb__Namespace *, rows.count);
    for (size_t row = 0; row < rows.count; row++) {
        Pb__Namespace *namespace = km_pb_new(arena, &pb__namespace__descriptor);
        namespace->name = km_rows_text(&rows, row, 0, arena);
        namespace->create_time = km_rows_number(&rows, row, 1);
        (*out)[row] = namespace;
    }
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_delete_namespace(km_store *store, const char *name) {
    KM_TRY(km_store_find_namespace(store, name, NULL));
    const km_value *namespace = KM_VALUES(km_text_value(name));
    int64_t keys = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM keys WHERE namespace = $1 AND state <> 'destroyed'", namespace,
                         &keys));
    if (keys > 0)
        return km_fail(KM_PRECONDITION,
                       "the namespace still has keys (%lld); deleted ones count until they are destroyed",
                       (long long)keys);

    KM_TRY(km_sql(store, "DELETE FROM keys WHERE namespace = $1 AND state = 'destroyed'", namespace, NULL));
    KM_TRY(km_sql(store, "DELETE FROM namespaces WHERE name = $1", namespace, NULL));
    KM_TRY(note_if_root(store, name));
    // This makes every cache read the namespace's tokens again.
    return km_store_note_change(store, KM_CHANGED_POLICY, name, "");
}
