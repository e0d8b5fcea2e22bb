#include "common/checks/policy_check.h"

#include <stdio.h>

#include "common/base/limits.h"
#include "common/base/name.h"

km_grant_kinds km_grant_kinds_of(const char *pattern) {
    km_span span = km_span_of(pattern);
    km_grant_kinds kinds = {0};
    for (size_t i = 0; i < KM_EXTRA_GRANT_COUNT; i++)
        if (km_name_matches(span, km_span_of(km_extra_grants[i])))
            kinds.on_keys = true;

    for (const km_method *method = km_methods; method < km_methods + KM_METHOD_ID_LIMIT; method++) {
        if (!method->name || !km_name_matches(span, km_span_of(method->grant)))
            continue;
        if (km_method_concerns_keys(method))
            kinds.on_keys = true;
        else if (method->scope == KM_SCOPE_SELF || method->scope == KM_SCOPE_ANYONE)
            kinds.unchecked = true;
        else
            kinds.on_others = true;
    }
    return kinds;
}

static bool is_pattern(const char *text) {
    size_t len = strlen(text);
    return len > 0 && len <= KM_MAX_NAME_BYTES &&
           strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.*") == len;
}

// `place` names the rule, as in "rule 2".
static KM_RESULT check_operation(const char *pattern, bool has_keys, bool denies, const char *place) {
    if (!is_pattern(pattern))
        return km_fail(KM_INVALID, "%s has an operation that is not a grant's name, with or without '*'", place);

    km_grant_kinds kinds = km_grant_kinds_of(pattern);
    if (!kinds.on_keys && !kinds.on_others && !kinds.unchecked)
        return km_fail(KM_INVALID,
                       "%s: the operation '%s' matches no grant; grants are such as encrypt, sign and key.rotate",
                       place, pattern);
    if (denies && !kinds.on_keys && !kinds.on_others)
        return km_fail(KM_INVALID, "%s: the operation '%s' needs no grant, and cannot be denied", place, pattern);
    if (!denies && !kinds.on_others && !kinds.unchecked && !has_keys)
        return km_fail(KM_INVALID, "%s: the operation '%s' needs keys to apply to; '*' is all of them", place, pattern);
    return KM_SUCCESS;
}

static KM_RESULT check_rule(const Pb__Rule *rule, bool denies, size_t number) {
    char place[32];
    snprintf(place, sizeof place, "%s %zu", denies ? "deny rule" : "rule", number);
    if (rule->n_operations == 0)
        return km_fail(KM_INVALID, "%s has no operations", place);
    for (size_t i = 0; i < rule->n_operations; i++)
        KM_TRY(check_operation(rule->operations[i], rule->n_keys > 0, denies, place));
    for (size_t i = 0; i < rule->n_keys; i++)
        if (!is_pattern(rule->keys[i]))
            return km_fail(
                KM_INVALID,
                "%s has a key pattern that is not valid: use up to %d letters, digits, '_', '-', '.' and '*'", place,
                KM_MAX_NAME_BYTES);
    return KM_SUCCESS;
}

static size_t count_patterns(Pb__Rule *const *rules, size_t count) {
    size_t patterns = 0;
    for (size_t i = 0; i < count; i++)
        patterns += rules[i]->n_operations + rules[i]->n_keys;
    return patterns;
}

static KM_RESULT check_name(const char *name) {
    KM_TRY(km_name_check(km_span_of(name), "policy"));
    if (strcmp(name, KM_ADMIN_POLICY) == 0)
        return km_fail(KM_INVALID, "the policy 'admin' is built in, and cannot be changed");
    return KM_SUCCESS;
}

static KM_RESULT check_size(const Pb__Policy *policy) {
    if (!policy)
        return km_fail(KM_INVALID, "the policy is missing");
    size_t patterns = count_patterns(policy->rules, policy->n_rules) + count_patterns(policy->deny, policy->n_deny);
    if (policy->n_rules + policy->n_deny > KM_MAX_POLICY_RULES || patterns > KM_MAX_POLICY_PATTERNS)
        return km_fail(KM_INVALID, "a policy has at most %d rules, and %d operations and key patterns in all",
                       KM_MAX_POLICY_RULES, KM_MAX_POLICY_PATTERNS);
    return KM_SUCCESS;
}

typedef struct {
    km_policy_mistake *items;
    size_t count, room;
} mistakes;

static void note(mistakes *found, bool deny, size_t number, km_status status) {
    if (status.code != KM_OK && found->count < found->room)
        found->items[found->count++] = (km_policy_mistake){.deny = deny, .number = number, .status = status};
}

size_t km_policy_find_mistakes(const Pb__Policy *policy, size_t room, km_policy_mistake *out) {
    mistakes found = {.items = out, .room = room};
    if (policy)
        note(&found, false, 0, check_name(policy->name));
    km_status size = check_size(policy);
    note(&found, false, 0, size);
    if (!policy || size.code != KM_OK)
        return found.count;

    for (size_t i = 0; i < policy->n_rules; i++)
        note(&found, false, i + 1, check_rule(policy->rules[i], false, i + 1));
    for (size_t i = 0; i < policy->n_deny; i++)
        note(&found, true, i + 1, check_rule(policy->deny[i], true, i + 1));
    return found.count;
}

km_status km_policy_check(const Pb__Policy *policy) {
    km_policy_mistake first;
    return km_policy_find_mistakes(policy, 1, &first) > 0 ? first.status : KM_SUCCESS;
}
