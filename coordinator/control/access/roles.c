// PutRole, ListRoles and DeleteRole.
#include "common/base/name.h"
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/access/token_issue.h"
#include "coordinator/control/context/commit.h"
#include "store/documents.h"

enum { MAX_PATTERNS = 64, MAX_PATTERN_BYTES = 256, DEFAULT_TTL_SECONDS = 3600, MAX_TTL_DAYS = 30 };
#define DEFAULT_AUDIENCE "keymill"

static bool is_word(const char *text) {
    size_t len = strlen(text);
    for (size_t i = 0; i < len; i++)
        if ((uint8_t)text[i] <= ' ' || (uint8_t)text[i] > '~')
            return false;
    return len > 0 && len <= MAX_PATTERN_BYTES;
}

// NAMESPACE/NAME, with neither part empty.
static bool is_service_account(const char *text) {
    const char *slash = strchr(text, '/');
    return is_word(text) && slash && slash != text && slash[1] != '\0' && !strpbrk(slash + 1, "/:");
}

static KM_RESULT check_patterns(const Pb__Role *role) {
    size_t count = role->n_certificate_names + role->n_service_accounts;
    if (count == 0 || count > MAX_PATTERNS)
        return km_fail(KM_INVALID, "a role names 1 to %d certificate names and service accounts", MAX_PATTERNS);
    for (size_t i = 0; i < role->n_certificate_names; i++)
        if (!is_word(role->certificate_names[i]))
            return km_fail(KM_INVALID, "'%.64s' is not a SPIFFE id or DNS name of up to %d bytes",
                           role->certificate_names[i], MAX_PATTERN_BYTES);
    for (size_t i = 0; i < role->n_service_accounts; i++) {
        const char *account = role->service_accounts[i];
        if (!is_service_account(account))
            return km_fail(KM_INVALID, "'%.64s' is not a service account; write NAMESPACE/NAME", account);
    }
    return KM_SUCCESS;
}

// Fills in the defaults too, so that a stored role means the same whatever later versions default to.
static KM_RESULT check_role(km_handler_context *context, Pb__Role *role) {
    if (!role)
        return km_fail(KM_INVALID, "the role is missing");
    KM_TRY(km_name_check(km_span_of(role->name), "role"));
    KM_TRY(check_patterns(role));

    if (!role->audience[0])
        role->audience = DEFAULT_AUDIENCE;
    if (role->ttl_seconds == 0)
        role->ttl_seconds = DEFAULT_TTL_SECONDS;
    if (!is_word(role->audience))
        return km_fail(KM_INVALID, "an audience is up to %d bytes of ASCII, without spaces", MAX_PATTERN_BYTES);
    if (role->ttl_seconds > MAX_TTL_DAYS * UINT64_C(86400))
        return km_fail(KM_INVALID, "a role's tokens last at most %d days", MAX_TTL_DAYS);

    uint32_t own_limit = context->token->rate_limit;
    if (own_limit && (role->rate_limit == 0 || role->rate_limit > own_limit))
        return km_fail(KM_DENIED, "permission denied: the role needs a rate limit no higher than the caller's own, %u",
                       own_limit);
    if (role->n_policies == 0)
        return km_fail(KM_INVALID, "a role needs at least one policy");
    return km_check_policies_to_give(context, role->policies, role->n_policies);
}

static void append_list(km_buffer *text, const char *name, const char *const *items, size_t count) {
    for (size_t i = 0; i < count; i++)
        km_buffer_printf(text, "%s%s", i ? "," : name, items[i]);
}

static const char *summarize(const Pb__Role *role, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    append_list(&text, "policies=", role->policies, role->n_policies);
    km_buffer_printf(&text, " ttl_seconds=%llu audience=%s", (unsigned long long)role->ttl_seconds, role->audience);
    append_list(&text, " certificate_names=", role->certificate_names, role->n_certificate_names);
    append_list(&text, " service_accounts=", role->service_accounts, role->n_service_accounts);
    return km_arena_text(arena, km_buffer_span(&text));
}

km_status km_handle_put_role(km_handler_context *context, const Pb__PutRoleRequest *request,
                             Pb__PutRoleResponse *response) {
    Pb__Role *role = request->role;
    KM_TRY(check_role(context, role));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_put_document(context->store, KM_DOCUMENT_ROLE, context->namespace, role->name, role));
    response->role = role;
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = role->name, .detail = summarize(role, context->arena)});
}

km_status km_handle_list_roles(km_handler_context *context, const Pb__ListRolesRequest *request,
                               Pb__ListRolesResponse *response) {
    (void)request;
    const char **names = NULL;
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_store_list_document_names(context->store, KM_DOCUMENT_ROLE, context->namespace, context->arena, &names,
                                        &response->n_roles));

    response->roles = KM_ARENA_NEW(context->arena, Pb__Role *, response->n_roles);
    for (size_t i = 0; i < response->n_roles; i++)
        KM_TRY(km_store_read_document(context->store, KM_DOCUMENT_ROLE, context->namespace, names[i], context->arena,
                                      &response->roles[i]));
    return KM_SUCCESS;
}

km_status km_handle_delete_role(km_handler_context *context, const Pb__DeleteRoleRequest *request,
                                Pb__DeleteRoleResponse *response) {
    KM_TRY(km_name_check(km_span_of(request->name), "role"));
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_delete_document(context->store, KM_DOCUMENT_ROLE, context->namespace, request->name));
    return km_commit(context, &change, response, (km_audit_note){.subject = request->name});
}
