// PutPolicy, CheckPolicy, GetPolicy, ListPolicies and DeletePolicy.
#include "common/base/name.h"
#include "common/checks/policy_check.h"
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/access/own_denials.h"
#include "coordinator/control/access/rule_list.h"
#include "coordinator/control/context/commit.h"
#include "store/documents.h"
#include "store/namespaces.h"
#include "store/presence.h"

static void summarize_rule(const Pb__Rule *rule, const char *prefix, km_buffer *text) {
    km_buffer_printf(text, "%s%s", text->len > 0 ? "; " : "", prefix);
    for (size_t i = 0; i < rule->n_operations; i++)
        km_buffer_printf(text, "%s%s", i ? "," : "", rule->operations[i]);
    for (size_t i = 0; i < rule->n_keys; i++)
        km_buffer_printf(text, "%s%s", i ? "," : " on ", rule->keys[i]);
}

// For the audit log, such as "deny decrypt on orders-eu; encrypt,decrypt on orders-*; random".
static const char *summarize(const Pb__Policy *policy, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    for (size_t i = 0; i < policy->n_deny; i++)
        summarize_rule(policy->deny[i], "deny ", &text);
    for (size_t i = 0; i < policy->n_rules; i++)
        summarize_rule(policy->rules[i], "", &text);
    return km_arena_text(arena, km_buffer_span(&text));
}

km_status km_handle_put_policy(km_handler_context *context, const Pb__PutPolicyRequest *request,
                               Pb__PutPolicyResponse *response) {
    Pb__Policy *policy = request->policy;
    KM_TRY(km_policy_check(policy));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_check_own_denials_stay(context, policy->name, policy));
    if (policy->n_deny > 0)
        KM_TRY(km_store_require_upgrade(context->store, "a policy that denies"));
    KM_TRY(km_store_put_document(context->store, KM_DOCUMENT_POLICY, context->namespace, policy->name, policy));
    response->policy = policy;
    return km_commit(context, &change, response,
                     (km_audit_note){.subject = policy->name, .detail = summarize(policy, context->arena)});
}

km_status km_handle_check_policy(km_handler_context *context, const Pb__CheckPolicyRequest *request,
                                 Pb__CheckPolicyResponse *response) {
    km_policy_mistake *found = KM_ARENA_NEW(context->arena, km_policy_mistake, KM_MAX_POLICY_MISTAKES);
    size_t count = km_policy_find_mistakes(request->policy, KM_MAX_POLICY_MISTAKES, found);
    if (count == 0) {
        KM_TRY(km_store_find_namespace(context->store, context->namespace, NULL));
        km_status status = km_check_own_denials_stay(context, request->policy->name, request->policy);
        if (status.code == KM_DENIED)
            found[count++] = (km_policy_mistake){.status = status};
        else
            KM_TRY(status);
    }

    response->mistakes = KM_ARENA_NEW(context->arena, Pb__PolicyMistake *, count);
    response->n_mistakes = count;
    for (size_t i = 0; i < count; i++) {
        Pb__PolicyMistake *mistake = response->mistakes[i] = km_pb_new(context->arena, &pb__policy_mistake__descriptor);
        mistake->deny = found[i].deny;
        mistake->number = (uint32_t)found[i].number;
        mistake->message = found[i].status.message;
    }
    return KM_SUCCESS;
}

static Pb__Policy *admin_policy(km_arena *arena) {
    Pb__Policy *policy = km_pb_new(arena, &pb__policy__descriptor);
    policy->name = KM_ADMIN_POLICY;
    policy->rules = KM_ARENA_NEW(arena, Pb__Rule *, 1);
    policy->rules[policy->n_rules++] = km_rule_of_admin(arena);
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
    KM_TRY(km_check_own_denials_stay(context, request->name, NULL));
    KM_TRY(km_store_delete_document(context->store, KM_DOCUMENT_POLICY, context->namespace, request->name));
    return km_commit(context, &change, response, (km_audit_note){.subject = request->name});
}
