// ListAudit and VerifyAudit.
#include "store/audit.h"

#include "coordinator/control/cluster/handlers.h"
#include "coordinator/control/context/paging.h"
#include "store/namespaces.h"

// Where a listing goes on. Its page token is "REACHED", or with newest_first "REACHED-CURSOR". Every page of such a
// listing has the first one's cursor, or a caller who then follows the log would miss what was added while it paged.
typedef struct {
    uint64_t reached, cursor; // 0 for the first page.
} position;

static bool read_sequence(km_span text, uint64_t *out) {
    return km_span_to_u64(text, out) && *out <= INT64_MAX;
}

static KM_RESULT read_page_token(const Pb__ListAuditRequest *request, position *out) {
    km_span token = km_span_of(request->page_token);
    if (token.len == 0)
        return KM_SUCCESS;
    if (!request->newest_first)
        return read_sequence(token, &out->reached) ? KM_SUCCESS : km_page_token_refused();

    km_span reached = km_span_split(&token, '-');
    bool valid = read_sequence(reached, &out->reached) && read_sequence(token, &out->cursor) && out->reached > 0 &&
                 out->reached <= out->cursor;
    return valid ? KM_SUCCESS : km_page_token_refused();
}

static km_audit_range remaining_range(const Pb__ListAuditRequest *request, position from) {
    km_audit_range range = {.after = (int64_t)request->after_sequence, .through = INT64_MAX};
    if (!request->newest_first)
        range.after = KM_MAX(range.after, (int64_t)from.reached);
    else if (from.reached)
        range.through = (int64_t)from.reached - 1;
    return range;
}

km_status km_handle_list_audit(km_handler_context *context, const Pb__ListAuditRequest *request,
                               Pb__ListAuditResponse *response) {
    Pb__ListAuditRequest filter = *request;
    size_t size = 0;
    KM_TRY(km_page_size(filter.page_size, &size));
    position from = {0};
    KM_TRY(read_page_token(request, &from));
    if (filter.after_sequence > INT64_MAX)
        return km_fail(KM_INVALID, "after_sequence is larger than any record's number");
    if (filter.outcome[0] && strcmp(filter.outcome, "ok") != 0 && strcmp(filter.outcome, "denied") != 0)
        return km_fail(KM_INVALID, "the outcome must be 'ok' or 'denied'");

    if (filter.all_namespaces && !km_context_is_cluster_admin(context))
        return km_fail(KM_DENIED, "permission denied: only an admin of the default namespace may list the audit "
                                  "records of all namespaces");
    // Records outlive their namespace, and a later namespace of the same name must not see them.
    if (strcmp(context->token->namespace_, KM_DEFAULT_NAMESPACE) != 0) {
        int64_t create_time = 0;
        KM_TRY(km_store_find_namespace(context->store, context->namespace, &create_time));
        filter.since_time = KM_MAX(filter.since_time, create_time);
    }

    int64_t reached = 0;
    KM_TRY(km_store_list_audit(context->store, context->namespace, &filter, remaining_range(request, from), size,
                               context->arena, response, &reached));
    if (from.cursor)
        response->cursor = from.cursor;
    if (reached && filter.newest_first)
        response->next_page_token =
            km_arena_printf(context->arena, "%lld-%llu", (long long)reached, (unsigned long long)response->cursor);
    else if (reached)
        response->next_page_token = km_arena_printf(context->arena, "%lld", (long long)reached);
    return KM_SUCCESS;
}

km_status km_handle_verify_audit(km_handler_context *context, const Pb__VerifyAuditRequest *request,
                                 Pb__VerifyAuditResponse *response) {
    return km_store_verify_audit_request(context->store, request, context->arena, response);
}
