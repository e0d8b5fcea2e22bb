// PutPolicy, GetPolicy, ListPolicies and DeletePolicy.
#include "common/base/name.h"
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/access/policy_check.h"
#include "coordinator/control/context/commit.h"
#include "store/documents.h"

// For the audit log, such as "encrypt,decrypt on orders-*; random".
static const char *summarize(const Pb__Policy *policy, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    for (size_t i = 0; i < policy->n_rules; i++) {
        const Pb__Rule *rule = policy->rules[i];
        km_buffer_append_text(&text, i ? "; " : "");
        for (size_t j = 0; j < rule->n_operations; j++)
            km_buffer_printf(&text, "%s%s", j ? "," : "", rule->operations[j]);
        for (size_t j = 0; j < rule->n_keys; j++)
            km_buffer_printf(&text, "%s%s", j ? "," : " on ", rule->keys[j]);
    }
    return km_arena_text(arena, km_buffer_span(&text));
}

km_status km_handle_put_policy(km_handler_context *context, const Pb__PutPolicyRequest *request,
                               Pb__PutPolicyResponse *response) {
    Pb__Policy *policy = request->policy;
    KM_TRY(km_policy_check(policy));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_put_document(context->store, KM_DOCUMENT_POLICY, context->namespace, policy->name, policy));
    response->policy = policy;
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = policy->name, .detail = summarize(policy, context->arena)});
}

static Pb__Policy *admin_policy(km_arena *arena) {
    const char **everything = KM_ARENA_NEW(arena, const char *, 1);
    everything[0] = "*";
    Pb__Rule *rule = km_pb_new(arena, &pb__rule__descriptor);
    rule->operations = rule->keys = everything;
    rule->n_operations = rule->n_keys = 1;

    Pb__Policy *policy = km_pb_new(arena, &pb__policy__descriptor);
    policy->name = KM_ADMIN_POLICY;
    policy->rules = KM_ARENA_NEW(arena, Pb__Rule *, 1);
    policy->rules[policy->n_rules++] = rule;
    return policy;
}

km_status km_handle_get_policy(km_handler_context *context, const Pb__GetPolicyRequest *request,
                               Pb__GetPolicyResponse *response) {
    KM_TRY(km_name_check(km_span_of(request->name), "policy"));
    if (strcmp(request->name, KM_ADMIN_POLICY) == 0) {
        response->policy = admin_policy(context->arena);
        return KM_SUCCESS;
    }
    return km_store_read_document(context->store, KM_DOCUMENT_POLICY, context->namespace, request->name, context->arena,
                                  &response->policy);
}

km_status km_handle_list_policies(km_handler_context *context, const Pb__ListPoliciesRequest *request,
                                  Pb__ListPoliciesResponse *response) {
    (void)request;
    return km_store_list_document_names(context->store, KM_DOCUMENT_POLICY, context->namespace, context->arena,
                                        &response->names, &response->n_names);
}

km_status km_handle_delete_policy(km_handler_context *context, const Pb__DeletePolicyRequest *request,
                                  Pb__DeletePolicyResponse *response) {
    KM_TRY(km_name_check(km_span_of(request->name), "policy"));
    if (strcmp(request->name, KM_ADMIN_POLICY) == 0)
        return km_fail(KM_INVALID, "the policy 'admin' is built in, and cannot be deleted");

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_delete_document(context->store, KM_DOCUMENT_POLICY, context->namespace, request->name));
    return km_commit(context, &change, response, (km_audit_note){.subject = request->name});
}
