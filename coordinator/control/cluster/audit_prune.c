// PruneAudit. Each call deletes one batch, in a change of its own.
#include "store/audit_prune.h"

#include "coordinator/control/cluster/handlers.h"
#include "coordinator/control/context/commit.h"

km_status km_handle_prune_audit(km_handler_context *context, const Pb__PruneAuditRequest *request,
                                Pb__PruneAuditResponse *response) {
    km_audit_head through;
    KM_TRY(km_audit_head_parse(km_span_of(request->through_head), &through));
    if (through.sequence == 0)
        return km_fail(KM_INVALID, "through_head must name the last record to delete, as SEQUENCE:MAC");

    km_audit_pruning batch;
    KM_TRY(km_store_plan_audit_pruning(context->store, &through, request->unshipped, &batch));
    response->complete = batch.last.sequence >= through.sequence;
    if (batch.records == 0)
        return KM_SUCCESS;

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_prune_audit(context->store, &batch));
    if (batch.records == 0)
        return KM_SUCCESS;

    response->records = (uint64_t)batch.records;
    response->unshipped_records = (uint64_t)batch.unshipped;
    km_audit_note note = {.namespace = KM_DEFAULT_NAMESPACE,
                          .subject = km_audit_head_text(&batch.last, context->arena),
                          .detail = km_arena_printf(context->arena, "records=%lld unshipped=%lld",
                                                    (long long)batch.records, (long long)batch.unshipped)};
    return km_commit(context, &change, response, note);
}
