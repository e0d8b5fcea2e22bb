#include "store/documents.h"

#include "store/kmip_names.h"
#include "store/namespaces.h"
#include "store/presence.h"
#include "store/row_mac.h"

#define KIND(table_name, singular, descriptor)                                                                \
    {                                                                                                         \
        .table = (table_name), .noun = (singular), .type = &(descriptor),                                     \
        .count_others = "SELECT count(*) FROM " table_name " WHERE namespace = $1 AND name <> $2",            \
        .put = "INSERT INTO " table_name " (namespace, name, record, mac) VALUES ($1, $2, $3, $4) "           \
               "ON CONFLICT (namespace, name) DO UPDATE SET record = $3, mac = $4",                           \
        .read = "SELECT namespace, name, record, mac FROM " table_name " WHERE namespace = $1 AND name = $2", \
        .delete = "DELETE FROM " table_name " WHERE namespace = $1 AND name = $2",                            \
        .list = "SELECT name FROM " table_name " WHERE namespace = $1 ORDER BY name LIMIT $2",                \
        .read_page = "SELECT namespace, name, record, mac FROM " table_name                                   \
                     " WHERE namespace = $1 AND name > $2 ORDER BY name LIMIT $3"                             \
    }

static const struct {
    const char *table, *noun;
    const ProtobufCMessageDescriptor *type;
    const char *count_others, *put, *read, *delete, *list, *read_page;
} kinds[] = {
    [KM_DOCUMENT_POLICY] = KIND("policies", "policy", pb__policy__descriptor),
    [KM_DOCUMENT_ROLE] = KIND("roles", "role", pb__role__descriptor),
};

static KM_RESULT missing(km_document_kind kind, const char *name) {
    return km_fail(KM_NOT_FOUND, "no %s named '%.128s'; run 'kmsctl %s list' to see the names", kinds[kind].noun, name,
                   kinds[kind].noun);
}

// No cache holds roles.
static KM_RESULT note_change(km_store *store, km_document_kind kind, const char *namespace, const char *name) {
    return kind == KM_DOCUMENT_POLICY ? km_store_note_change(store, KM_CHANGED_POLICY, namespace, name) : KM_SUCCESS;
}

// Release 1.0.0 would skip a policy's denials, and take an issuer's service accounts for those of --jwt-issuer.
static bool restricts(km_document_kind kind, const void *message) {
    if (kind == KM_DOCUMENT_POLICY)
        return ((const Pb__Policy *)message)->n_deny > 0;
    const Pb__Role *role = message;
    return *role->issuer && role->n_service_accounts > 0;
}

km_status km_store_put_document(km_store *store, km_document_kind kind, const char *namespace, const char *name,
                                const void *message) {
    KM_TRY(km_store_find_namespace(store, namespace, NULL));
    int64_t others = 0;
    KM_TRY(km_sql_number(store, kinds[kind].count_others, KM_VALUES(km_text_value(namespace), km_text_value(name)),
                         &others));
    if (others >= KM_MAX_DOCUMENTS)
        return km_fail(KM_PRECONDITION, "a namespace holds at most %d %s; delete one first", KM_MAX_DOCUMENTS,
                       kinds[kind].table);

    KM_AUTO(km_buffer) record = {0};
    km_pack_record(message, restricts(kind, message), &record);
    KM_TRY(km_row_write(
        store, kinds[kind].table, kinds[kind].put,
        KM_VALUES(km_text_value(namespace), km_text_value(name), km_bytes_value(km_buffer_span(&record)))));
    return note_change(store, kind, namespace, name);
}

km_status km_store_read_document(km_store *store, km_document_kind kind, const char *namespace, const char *name,
                                 km_arena *arena, void *out) {
    const km_value *identity = KM_VALUES(km_text_value(namespace), km_text_value(name));
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, kinds[kind].read, identity, &rows));
    if (rows.count == 0)
        return missing(kind, name);
    KM_TRY(km_row_check(store, kinds[kind].table, &rows, 0, identity));
    return km_rows_message(&rows, 0, 2, kinds[kind].type, arena, out);
}

km_status km_store_delete_document(km_store *store, km_document_kind kind, const char *namespace, const char *name) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, kinds[kind].delete, KM_VALUES(km_text_value(namespace), km_text_value(name)), &rows));
    return rows.count == 0 ? missing(kind, name) : note_change(store, kind, namespace, name);
}

km_status km_store_list_document_names(km_store *store, km_document_kind kind, const char *namespace, km_arena *arena,
                                       const char ***names, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(
        km_sql(store, kinds[kind].list, KM_VALUES(km_text_value(namespace), km_number_value(KM_MAX_DOCUMENTS)), &rows));
    *names = km_rows_texts(&rows, arena);
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_put_role(km_store *store, const char *namespace, const Pb__Role *role) {
    // That release would take the service accounts for those of --jwt-issuer, and leave secrets out of its backups.
    if (*role->issuer || role->approle)
        KM_TRY(km_store_require_upgrade(store, role->approle ? "an AppRole" : "a role with an issuer"));
    // It would also renew a token whose role is gone.
    else if (role->max_ttl_seconds > role->ttl_seconds)
        KM_TRY(km_store_require_upgrade(store, "a role whose renewals add time"));
    // And it would drop a binding when it writes over the role, for any caller.
    if (role->kmip)
        KM_TRY(km_store_require_upgrade(store, "a role for KMIP clients"));
    KM_TRY(km_store_put_document(store, KM_DOCUMENT_ROLE, namespace, role->name, role));
    return km_store_index_kmip_names(store, namespace, role);
}

static KM_RESULT read_page(km_store *store, km_document_kind kind, const char *namespace, const char *after_name,
                           size_t limit, km_rows *rows) {
    KM_TRY(km_sql(store, kinds[kind].read_page,
                  KM_VALUES(km_text_value(namespace), km_text_value(after_name), km_number_value((int64_t)limit)),
                  rows));
    for (size_t row = 0; row < rows->count; row++)
        KM_TRY(km_row_check(store, kinds[kind].table, rows, row, KM_VALUES(km_text_value(namespace))));
    return KM_SUCCESS;
}

km_status km_store_list_roles(km_store *store, const char *namespace, km_arena *arena, Pb__Role ***out, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(read_page(store, KM_DOCUMENT_ROLE, namespace, "", KM_MAX_DOCUMENTS, &rows));
    Pb__Role **roles = KM_ARENA_NEW(arena, Pb__Role *, rows.count);
    for (size_t row = 0; row < rows.count; row++)
        KM_TRY(km_rows_message(&rows, row, 2, &pb__role__descriptor, arena, &roles[row]));
    *out = roles;
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_list_policies(km_store *store, const char *namespace, const char *after_name, size_t limit,
                                 km_arena *arena, Pb__Policy ***out, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(read_page(store, KM_DOCUMENT_POLICY, namespace, after_name, limit, &rows));
    Pb__Policy **policies = KM_ARENA_NEW(arena, Pb__Policy *, rows.count);
    for (size_t row = 0; row < rows.count; row++)
        KM_TRY(km_rows_message(&rows, row, 2, &pb__policy__descriptor, arena, &policies[row]));
    *out = policies;
    *count = rows.count;
    return KM_SUCCESS;
}
