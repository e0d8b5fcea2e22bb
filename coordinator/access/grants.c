#include "coordinator/access/grants.h"

#include "common/base/limits.h"
#include "common/base/name.h"

typedef struct km_grant_rule {
    uint8_t methods[KM_METHOD_ID_LIMIT / 8]; // A bit for each method id.
    size_t pattern_count;
    km_span *patterns;
} rule;

static bool names_method(const rule *compiled, km_method_id method) {
    return (compiled->methods[method / 8] & (1U << (method % 8))) != 0;
}

static void add_method(rule *compiled, km_method_id method) {
    compiled->methods[method / 8] |= 1U << (method % 8);
}

static bool names_key(const rule *compiled, km_span key) {
    for (size_t i = 0; i < compiled->pattern_count; i++)
        if (km_name_matches(compiled->patterns[i], key))
            return true;
    return false;
}

static bool names_grant(const Pb__Rule *source, const char *grant) {
    for (size_t i = 0; i < source->n_operations; i++)
        if (km_name_matches(km_span_of(source->operations[i]), km_span_of(grant)))
            return true;
    return false;
}

static rule compile_rule(const Pb__Rule *source, km_arena *arena) {
    rule compiled = {.pattern_count = source->n_keys, .patterns = KM_ARENA_NEW(arena, km_span, source->n_keys)};
    for (size_t i = 0; i < source->n_keys; i++)
        compiled.patterns[i] = km_arena_copy(arena, km_span_of(source->keys[i]));

    for (unsigned id = 0; id < KM_METHOD_ID_LIMIT; id++)
        if (km_methods[id].name && names_grant(source, km_methods[id].grant))
            add_method(&compiled, id);
    if (names_method(&compiled, KM_METHOD_GENERATE_DATA_KEY) || names_grant(source, KM_GRANT_WRAPPED_DATA_KEY))
        add_method(&compiled, KM_WRAPPED_DATA_KEY);
    return compiled;
}

km_grants km_grants_compile(const Pb__Token *token, Pb__Policy *const *policies, size_t policy_count, km_arena *arena) {
    km_grants grants = {0};
    for (size_t i = 0; i < token->n_policies; i++)
        if (strcmp(token->policies[i], KM_ADMIN_POLICY) == 0)
            grants.admin = true;

    size_t total = 0;
    for (size_t i = 0; i < policy_count; i++)
        total += policies[i]->n_rules;
    grants.rules = KM_ARENA_NEW(arena, rule, total);
    for (size_t i = 0; i < policy_count; i++)
        for (size_t j = 0; j < policies[i]->n_rules; j++)
            grants.rules[grants.rule_count++] = compile_rule(policies[i]->rules[j], arena);
    return grants;
}

bool km_grants_allow_key(const km_grants *grants, km_method_id method, km_span key) {
    if (grants->admin)
        return true;
    for (const rule *each = grants->rules; each < grants->rules + grants->rule_count; each++)
        if (names_method(each, method) && names_key(each, key))
            return true;
    return false;
}

bool km_grants_allow(const km_grants *grants, km_method_id method) {
    for (size_t i = 0; i < grants->rule_count; i++)
        if (names_method(&grants->rules[i], method))
            return true;
    return grants->admin;
}
