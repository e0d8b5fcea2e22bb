#include "coordinator/control/access/policy_check.h"

#include "common/base/limits.h"
#include "common/base/name.h"
#include "common/protocol/method.h"

static bool is_pattern(const char *text) {
    size_t len = strlen(text);
    return len > 0 && len <= KM_MAX_NAME_BYTES &&
           strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.*") == len;
}

static KM_RESULT check_operation(const char *pattern, bool has_keys, size_t rule_number) {
    if (!is_pattern(pattern))
        return km_fail(KM_INVALID, "rule %zu has an operation that is not a grant's name, with or without '*'",
                       rule_number);

    // Whether the pattern matches a grant that applies to keys, and one that does not.
    km_span span = km_span_of(pattern);
    bool on_keys = km_name_matches(span, km_span_of(KM_GRANT_WRAPPED_DATA_KEY));
    bool on_others = false;
    for (size_t id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        const km_method *method = km_method_by_id(id);
        if (!method || !km_name_matches(span, km_span_of(method->grant)))
            continue;
        if (method->scope == KM_SCOPE_KEY || method->scope == KM_SCOPE_SOME_KEYS)
            on_keys = true;
        else
            on_others = true;
    }

    if (!on_keys && !on_others)
        return km_fail(KM_INVALID,
                       "rule %zu: the operation '%s' matches no grant; grants are such as encrypt, sign and "
                       "key.rotate",
                       rule_number, pattern);
    if (!on_others && !has_keys)
        return km_fail(KM_INVALID, "rule %zu: the operation '%s' needs keys to apply to; '*' is all of them",
                       rule_number, pattern);
    return KM_SUCCESS;
}

static KM_RESULT check_rule(const Pb__Rule *rule, size_t number) {
    if (rule->n_operations == 0)
        return km_fail(KM_INVALID, "rule %zu has no operations", number);
    for (size_t i = 0; i < rule->n_operations; i++)
        KM_TRY(check_operation(rule->operations[i], rule->n_keys > 0, number));
    for (size_t i = 0; i < rule->n_keys; i++)
        if (!is_pattern(rule->keys[i]))
            return km_fail(KM_INVALID,
                           "rule %zu has a key pattern that is not valid: use up to %d letters, digits, '_', "
                           "'-', '.' and '*'",
                           number, KM_MAX_NAME_BYTES);
    return KM_SUCCESS;
}

km_status km_policy_check(const Pb__Policy *policy) {
    if (!policy)
        return km_fail(KM_INVALID, "the policy is missing");
    KM_TRY(km_name_check(km_span_of(policy->name), "policy"));
    if (strcmp(policy->name, KM_ADMIN_POLICY) == 0)
        return km_fail(KM_INVALID, "the policy 'admin' is built in, and cannot be changed");

    size_t patterns = 0;
    for (size_t i = 0; i < policy->n_rules; i++)
        patterns += policy->rules[i]->n_operations + policy->rules[i]->n_keys;
    if (policy->n_rules > KM_MAX_POLICY_RULES || patterns > KM_MAX_POLICY_PATTERNS)
        return km_fail(KM_INVALID, "a policy has at most %d rules, and %d operations and key patterns in all",
                       KM_MAX_POLICY_RULES, KM_MAX_POLICY_PATTERNS);

    for (size_t i = 0; i < policy->n_rules; i++)
        KM_TRY(check_rule(policy->rules[i], i + 1));
    return KM_SUCCESS;
}
