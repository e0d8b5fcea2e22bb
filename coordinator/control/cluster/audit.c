// ListAudit and VerifyAudit.
#include "store/audit.h"

#include "coordinator/control/cluster/handlers.h"
#include "coordinator/control/context/paging.h"
#include "store/namespaces.h"

km_status km_handle_list_audit(km_handler_context *context, const Pb__ListAuditRequest *request,
                               Pb__ListAuditResponse *response) {
    Pb__ListAuditRequest filter = *request;
    size_t size = 0;
    KM_TRY(km_page_size(filter.page_size, &size));
    uint64_t after = 0;
    if (filter.page_token[0] && (!km_span_to_u64(km_span_of(filter.page_token), &after) || after > INT64_MAX))
        return km_page_token_refused();
    if (filter.after_sequence > INT64_MAX)
        return km_fail(KM_INVALID, "after_sequence is larger than any record's number");
    if (filter.outcome[0] && strcmp(filter.outcome, "ok") != 0 && strcmp(filter.outcome, "denied") != 0)
        return km_fail(KM_INVALID, "the outcome must be 'ok' or 'denied'");

    bool in_default_namespace = strcmp(context->token->namespace_, KM_DEFAULT_NAMESPACE) == 0;
    if (filter.all_namespaces && !(in_default_namespace && km_context_is_admin(context)))
        return km_fail(KM_DENIED, "permission denied: only an admin of the default namespace may list the audit "
                                  "records of all namespaces");
    // Records outlive their namespace, and a later namespace of the same name must not see them.
    if (!in_default_namespace) {
        int64_t create_time = 0;
        KM_TRY(km_store_find_namespace(context->store, context->namespace, &create_time));
        filter.since_time = KM_MAX(filter.since_time, create_time);
    }

    bool more = false;
    after = KM_MAX(after, filter.after_sequence);
    KM_TRY(km_store_list_audit(context->store, context->namespace, &filter, (int64_t)after, size, context->arena,
                               response, &more));
    if (more)
        response->next_page_token = km_arena_printf(context->arena, "%llu", (unsigned long long)response->cursor);
    return KM_SUCCESS;
}

km_status km_handle_verify_audit(km_handler_context *context, const Pb__VerifyAuditRequest *request,
                                 Pb__VerifyAuditResponse *response) {
    return km_store_verify_audit_request(context->store, request, context->arena, response);
}
