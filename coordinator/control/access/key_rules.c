// ListKeyRules.
#include "common/base/name.h"
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/access/rule_list.h"
#include "store/documents.h"
#include "store/namespaces.h"

enum { MAX_RULES = 1000, POLICIES_PER_READ = 100 };

static KM_RESULT add_rules(const Pb__Policy *policy, bool deny, km_span key, km_rule_list *list) {
    Pb__Rule *const *rules = deny ? policy->deny : policy->rules;
    size_t count = deny ? policy->n_deny : policy->n_rules;
    for (size_t i = 0; i < count && !list->full; i++)
        if (km_rule_reaches_key(rules[i], deny, key))
            KM_TRY(km_rule_list_add(list, policy->name, deny, i + 1, rules[i]));
    return KM_SUCCESS;
}

km_status km_handle_list_key_rules(km_handler_context *context, const Pb__ListKeyRulesRequest *request,
                                   Pb__ListKeyRulesResponse *response) {
    km_span key = km_span_of(request->key);
    KM_TRY(km_name_check(key, "key"));
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_store_find_namespace(context->store, context->namespace, NULL));

    km_rule_list list = {.arena = context->arena, .max_count = MAX_RULES, .max_bytes = KM_MAX_LISTED_RULE_BYTES};
    const char *after = "";
    for (size_t count = POLICIES_PER_READ; count == POLICIES_PER_READ && !list.full;) {
        KM_AUTO(km_arena) arena = {0};
        Pb__Policy **policies = NULL;
        KM_TRY(km_store_list_policies(context->store, context->namespace, after, POLICIES_PER_READ, &arena, &policies,
                                      &count));
        for (size_t i = 0; i < count; i++) {
            KM_TRY(add_rules(policies[i], false, key, &list));
            KM_TRY(add_rules(policies[i], true, key, &list));
        }
        if (count > 0)
            after = km_arena_text(context->arena, km_span_of(policies[count - 1]->name));
    }

    response->rules = list.rules;
    response->n_rules = list.count;
    response->more = list.full;
    return KM_SUCCESS;
}
