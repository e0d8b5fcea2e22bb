// ListAudit and VerifyAudit.
#include "store/audit.h"

#include "coordinator/control/context/handlers.h"
#include "coordinator/control/context/paging.h"
#include "store/namespaces.h"

km_status km_handle_list_audit(km_control *control, const void *asked, void *answer) {
    Pb__ListAuditRequest filter = *(const Pb__ListAuditRequest *)asked;
    Pb__ListAuditResponse *response = answer;
    size_t size = 0;
    KM_TRY(km_page_size(filter.page_size, &size));
    uint64_t after = 0;
    if (filter.page_token[0] && (!km_span_to_u64(km_span_of(filter.page_token), &after) || after > INT64_MAX))
        return km_page_token_refused();
    if (filter.outcome[0] && strcmp(filter.outcome, "ok") != 0 && strcmp(filter.outcome, "denied") != 0)
        return km_fail(KM_INVALID, "the outcome must be 'ok' or 'denied'");
    // Records outlive their namespace. Whoever gets its name next does not get them.
    if (strcmp(control->token->namespace_, KM_DEFAULT_NAMESPACE) != 0) {
        int64_t create_time = 0;
        KM_TRY(km_store_find_namespace(control->store, control->namespace, &create_time));
        filter.since_time = KM_MAX(filter.since_time, create_time);
    }
    int64_t resume = 0;
    KM_TRY(km_store_list_audit(control->store, control->namespace, &filter, (int64_t)after, size, control->arena,
                               response, &resume));
    if (resume)
        response->next_page_token = km_arena_printf(control->arena, "%lld", (long long)resume);
    return KM_SUCCESS;
}

km_status km_handle_verify_audit(km_control *control, const void *asked, void *answer) {
    const Pb__VerifyAuditRequest *request = asked;
    return km_store_verify_audit(control->store, request->after_head, control->arena, answer);
}
