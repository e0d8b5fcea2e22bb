#include "coordinator/access/grants.h"

#include "common/base/limits.h"
#include "common/base/name.h"
#include "common/checks/policy_check.h"

// Each pattern that km_grants_allow_some_key tries is compared with all those of the denials. A token's policies can
// have 4,096 of those, and any token may ask this for every grant, so the comparisons have a bound of their own.
enum { MAX_TRIED_PATTERNS = 64, MAX_COMPARISONS = 8192 };

typedef struct km_grant_rule {
    uint8_t methods[KM_METHOD_ID_LIMIT / 8]; // A bit for each method id.
    bool every_key;                          // Set for denials only.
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

static bool matches(const char *pattern, const char *grant) {
    return km_name_matches(km_span_of(pattern), km_span_of(grant));
}

static void add_methods(rule *compiled, const char *pattern, bool only_on_keys) {
    for (unsigned id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        const km_method *method = &km_methods[id];
        if (method->name && matches(pattern, method->grant) && (!only_on_keys || km_method_concerns_keys(method)))
            add_method(compiled, id);
    }
    for (unsigned id = 0; id < KM_EXTRA_GRANT_COUNT; id++)
        if (matches(pattern, km_extra_grants[id]))
            add_method(compiled, id);
    if (names_method(compiled, KM_METHOD_GENERATE_DATA_KEY))
        add_method(compiled, KM_WRAPPED_DATA_KEY);
}

static rule rule_with_keys(const Pb__Rule *source, km_arena *arena) {
    rule compiled = {.pattern_count = source->n_keys, .patterns = KM_ARENA_NEW(arena, km_span, source->n_keys)};
    for (size_t i = 0; i < source->n_keys; i++)
        compiled.patterns[i] = km_arena_copy(arena, km_span_of(source->keys[i]));
    return compiled;
}

static rule compile_rule(const Pb__Rule *source, km_arena *arena) {
    rule compiled = rule_with_keys(source, arena);
    for (size_t i = 0; i < source->n_operations; i++)
        add_methods(&compiled, source->operations[i], false);
    return compiled;
}

static rule compile_denial(const Pb__Rule *source, km_arena *arena) {
    rule compiled = rule_with_keys(source, arena);
    // Only a pattern that is all stars matches the empty name.
    compiled.every_key = source->n_keys == 0 || names_key(&compiled, km_span_of(""));

    // To deny "*" on some keys is to keep the token from those keys, and not from "random" or "token.create".
    for (size_t i = 0; i < source->n_operations; i++) {
        const char *pattern = source->operations[i];
        add_methods(&compiled, pattern, !compiled.every_key && km_grant_kinds_of(pattern).on_keys);
    }
    // A data key with its plaintext includes the wrapped one.
    if (names_method(&compiled, KM_WRAPPED_DATA_KEY))
        add_method(&compiled, KM_METHOD_GENERATE_DATA_KEY);
    return compiled;
}

km_grants km_grants_compile(const Pb__Token *token, Pb__Policy *const *policies, size_t policy_count, km_arena *arena) {
    km_grants grants = {0};
    for (size_t i = 0; i < token->n_policies; i++)
        if (strcmp(token->policies[i], KM_ADMIN_POLICY) == 0)
            grants.admin = true;

    size_t rule_total = 0, denial_total = 0;
    for (size_t i = 0; i < policy_count; i++) {
        rule_total += policies[i]->n_rules;
        denial_total += policies[i]->n_deny;
    }
    grants.rules = KM_ARENA_NEW(arena, rule, rule_total + denial_total);
    grants.denials = grants.rules + rule_total;
    for (size_t i = 0; i < policy_count; i++) {
        for (size_t j = 0; j < policies[i]->n_rules; j++)
            grants.rules[grants.rule_count++] = compile_rule(policies[i]->rules[j], arena);
        for (size_t j = 0; j < policies[i]->n_deny; j++)
            grants.denials[grants.denial_count++] = compile_denial(policies[i]->deny[j], arena);
    }
    return grants;
}

static bool concerns_keys(km_method_id method) {
    return (unsigned)method < KM_EXTRA_GRANT_COUNT || km_method_concerns_keys(&km_methods[method]);
}

static bool denies(const rule *denial, km_method_id method, km_span key) {
    return names_method(denial, method) && (!concerns_keys(method) || denial->every_key || names_key(denial, key));
}

static bool grants_on_key(const rule *compiled, km_method_id method, km_span key) {
    return names_method(compiled, method) && names_key(compiled, key);
}

bool km_grants_deny(const km_grants *grants, km_method_id method, km_span key) {
    for (size_t i = 0; i < grants->denial_count; i++)
        if (denies(&grants->denials[i], method, key))
            return true;
    return false;
}

bool km_grants_allow_key(const km_grants *grants, km_method_id method, km_span key) {
    if (grants->denial_count > 0 && km_grants_deny(grants, method, key))
        return false;
    if (grants->admin)
        return true;
    for (const rule *each = grants->rules; each < grants->rules + grants->rule_count; each++)
        if (grants_on_key(each, method, key))
            return true;
    return false;
}

bool km_grants_allow(const km_grants *grants, km_method_id method) {
    if (grants->denial_count > 0 && km_grants_deny(grants, method, km_span_of("")))
        return false;
    for (size_t i = 0; i < grants->rule_count; i++)
        if (names_method(&grants->rules[i], method))
            return true;
    return grants->admin;
}

static size_t count_denied_patterns(const km_grants *grants, km_method_id method) {
    size_t count = 0;
    for (const rule *each = grants->denials; each < grants->denials + grants->denial_count; each++)
        count += names_method(each, method) ? each->pattern_count : 0;
    return count;
}

// A pattern is tried as if it were a name. Only a star of a denial can match one of its stars, so a denial that matches
// the pattern matches every name that the pattern does.
bool km_grants_allow_some_key(const km_grants *grants, km_method_id method) {
    KM_AUTO(km_arena) arena = {0};
    km_span *patterns = NULL;
    size_t count = km_grants_key_patterns(grants, method, &arena, &patterns);
    size_t denied_count = count_denied_patterns(grants, method);
    for (size_t i = 0; i < count; i++) {
        bool gives_up = i == MAX_TRIED_PATTERNS || (i + 1) * denied_count > MAX_COMPARISONS;
        if (gives_up || !km_grants_deny(grants, method, patterns[i]))
            return true;
    }
    return false;
}

bool km_grants_rule_matches(const km_grants *grants, size_t index, km_method_id method, km_span key) {
    const rule *compiled = &grants->rules[index];
    return key.len > 0 ? grants_on_key(compiled, method, key) : names_method(compiled, method);
}

bool km_grants_denial_matches(const km_grants *grants, size_t index, km_method_id method, km_span key) {
    return denies(&grants->denials[index], method, key);
}

bool km_rule_reaches_key(const Pb__Rule *source, bool is_denial, km_span key) {
    // Compiling the operations costs far more than this, and most rules are about other keys.
    if (source->n_keys > 0 && !km_name_matches_any(source->keys, source->n_keys, key))
        return false;

    KM_AUTO(km_arena) arena = {0};
    rule compiled = is_denial ? compile_denial(source, &arena) : compile_rule(source, &arena);
    for (unsigned id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        bool matched = is_denial ? denies(&compiled, id, key) : grants_on_key(&compiled, id, key);
        if (matched && concerns_keys(id))
            return true;
    }
    return false;
}

size_t km_grants_key_patterns(const km_grants *grants, km_method_id method, km_arena *arena, km_span **out) {
    size_t room = 1, count = 0;
    for (size_t i = 0; i < grants->rule_count; i++)
        room += grants->rules[i].pattern_count;
    *out = KM_ARENA_NEW(arena, km_span, room);
    if (grants->admin) {
        **out = km_span_of("*");
        return 1;
    }
    for (const rule *each = grants->rules; each < grants->rules + grants->rule_count; each++)
        for (size_t i = 0; names_method(each, method) && i < each->pattern_count; i++)
            (*out)[count++] = each->patterns[i];
    return count;
}

bool km_grants_deny_prefix(const km_grants *grants, km_method_id method, km_span prefix) {
    for (const rule *each = grants->denials; each < grants->denials + grants->denial_count; each++)
        for (size_t i = 0; names_method(each, method) && i < each->pattern_count; i++) {
            km_span pattern = each->patterns[i];
            if (pattern.len > 0 && pattern.data[pattern.len - 1] == '*' && km_name_matches(pattern, prefix))
                return true;
        }
    return false;
}
