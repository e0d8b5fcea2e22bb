#include "client/kmsctl/migrate/access/translation.h"

#include <stdlib.h>

#include "common/base/name.h"
#include "common/protocol/method.h"

// A grant that concerns no key is decided once, for the root.
static size_t class_count(const km_translator *translator, size_t grant) {
    return km_grants_of_transit[grant].keyless ? 1 : translator->classes.count;
}

// NULL if the class has no name in Keymill.
static const char *pattern_of(const km_key_class *class, size_t grant) {
    return km_grants_of_transit[grant].keyless ? "" : class->pattern;
}

km_translator km_translator_make(km_key_classes classes, km_arena *arena) {
    km_translator translator = {.arena = arena, .classes = classes};
    for (size_t grant = 0; grant < KM_GRANT_COUNT; grant++)
        translator.weakest[grant] = km_arena_alloc(arena, classes.count, sizeof *translator.weakest[grant]);
    return translator;
}

void km_translator_add(km_translator *translator, const km_acl_table *policy) {
    for (size_t grant = 0; grant < KM_GRANT_COUNT; grant++) {
        for (size_t at = 0; policy->concerns[grant] && at < class_count(translator, grant); at++) {
            km_acl_verdict verdict = km_acl_decide(policy, grant, translator->classes.classes[at].keys);
            const km_acl_entry **weakest = translator->weakest[grant][at];
            for (size_t i = 0; verdict.allowed && i < KM_MAX_GRANT_PATHS; i++)
                if (verdict.allowed_by[i] &&
                    (!weakest[i] || km_acl_entry_compare(verdict.allowed_by[i], weakest[i]) < 0))
                    weakest[i] = verdict.allowed_by[i];
        }
    }
}

// A class's pattern serves as the name of one of its keys: only its own pattern and those above it match its '*'.
static bool any_rule_names(Pb__Rule *const *rules, size_t count, const char *grant, const char *pattern) {
    for (size_t i = 0; i < count; i++)
        if (km_name_matches_any(rules[i]->operations, rules[i]->n_operations, km_span_of(grant)) &&
            (!*pattern || km_name_matches_any(rules[i]->keys, rules[i]->n_keys, km_span_of(pattern))))
            return true;
    return false;
}

// As a coordinator decides. The grant of data keys includes wrapped ones, and a denial of either kind covers both.
static bool keymill_allows(Pb__Policy *const *policies, size_t count, const char *grant, const char *pattern) {
    const char *data_key = km_methods[KM_METHOD_GENERATE_DATA_KEY].grant;
    bool is_data_key = km_span_starts_with(km_span_of(grant), data_key), allowed = false;
    const char *wider = is_data_key ? data_key : grant, *narrower = is_data_key ? KM_GRANT_WRAPPED_DATA_KEY : grant;
    for (Pb__Policy *const *each = policies; each < policies + count; each++) {
        const Pb__Policy *policy = *each;
        if (any_rule_names(policy->deny, policy->n_deny, wider, pattern) ||
            any_rule_names(policy->deny, policy->n_deny, narrower, pattern))
            return false;
        allowed |= any_rule_names(policy->rules, policy->n_rules, grant, pattern) ||
                   any_rule_names(policy->rules, policy->n_rules, wider, pattern);
    }
    return allowed;
}

bool km_translations_agree(const km_translator *translator, Pb__Policy *const *policies, size_t count,
                           Pb__Policy *policy) {
    for (size_t grant = 0; grant < KM_GRANT_COUNT; grant++) {
        const char *name = km_grants_of_transit[grant].name;
        for (size_t at = 0; at < class_count(translator, grant); at++) {
            const char *pattern = pattern_of(&translator->classes.classes[at], grant);
            if (pattern && keymill_allows(policies, count, name, pattern) != keymill_allows(&policy, 1, name, pattern))
                return false;
        }
    }
    return true;
}

// The reasons why a policy gives less than Vault did. Each gets one note, which lists the grants.
typedef enum { LOSS_SHARED_PATTERN, LOSS_REFUSAL, LOSS_OWN_DENIAL, LOSS_KINDS } loss_kind;

typedef struct {
    km_name_list grants;
    const char *example; // The path of one rule that is concerned.
} loss;

typedef struct {
    const km_translator *translator;
    const km_translation *translation;
    km_notes *notes;
    km_name_list granted[KM_GRANT_COUNT], denied[KM_GRANT_COUNT]; // The patterns of keys.
    loss losses[LOSS_KINDS];
} draft;

static void record_loss(draft *work, loss_kind kind, size_t grant, const km_acl_rule *rule) {
    km_name_list_add(&work->losses[kind].grants, work->translator->arena, km_grants_of_transit[grant].name);
    work->losses[kind].example = work->losses[kind].example ?: rule->path;
}

static km_acl_verdict decide(const draft *work, size_t grant, km_key_pattern keys) {
    const km_translation *translation = work->translation;
    km_acl_verdict verdict = km_acl_decide(translation->rules, grant, keys);
    for (size_t i = 0; verdict.allowed && i < translation->limit_count; i++) {
        km_acl_verdict limit = km_acl_decide(translation->limits[i], grant, keys);
        verdict.veto = km_acl_overrules(&limit, verdict.allowed_by);
        verdict.allowed = !verdict.veto;
    }
    return verdict;
}

// What a class has from its own pattern or from those above it.
typedef enum { UNMENTIONED, GRANTED, DENIED } class_state;

static void translate_grant(draft *work, size_t grant) {
    const km_translator *translator = work->translator;
    const km_key_class *classes = translator->classes.classes;
    class_state *states = km_alloc(translator->classes.count, sizeof *states);
    const km_acl_rule *partial = NULL;

    for (size_t at = 0; at < class_count(translator, grant); at++) {
        km_acl_verdict verdict = decide(work, grant, classes[at].keys);
        const char *pattern = pattern_of(&classes[at], grant);
        if (verdict.veto && verdict.allowed_by[0])
            record_loss(work, LOSS_REFUSAL, grant, verdict.veto);
        else if (verdict.partial)
            partial = verdict.partial;
        if (!pattern && verdict.allowed)
            record_loss(work, LOSS_SHARED_PATTERN, grant, verdict.allowed_by[0]->rule);
        if (!pattern)
            continue;

        class_state inherited = classes[at].parent ? states[classes[at].parent - classes] : UNMENTIONED;
        bool overrules = !work->translation->stands_alone && km_acl_overrules(&verdict, translator->weakest[grant][at]);
        if (inherited == DENIED || overrules || (inherited == GRANTED && !verdict.allowed))
            states[at] = DENIED;
        else if (verdict.allowed)
            states[at] = GRANTED;
        if (states[at] != inherited)
            km_name_list_append(states[at] == GRANTED ? &work->granted[grant] : &work->denied[grant], translator->arena,
                                pattern);
    }
    free(states);

    const km_grant *row = &km_grants_of_transit[grant];
    if (partial && row->needs)
        km_notes_add(work->notes, work->translation->subject,
                     "'%s' is not given for some or all of path \"%.200s\", because that grant allows %s", row->name,
                     partial->path, row->needs);
}

// Grants with the same keys share a rule.
static void make_rules(const km_name_list *keys, km_arena *arena, Pb__Rule ***rules, size_t *count) {
    bool done[KM_GRANT_COUNT] = {0};
    *rules = KM_ARENA_NEW(arena, Pb__Rule *, KM_GRANT_COUNT);
    for (size_t first = 0; first < KM_GRANT_COUNT; first++) {
        if (done[first] || keys[first].count == 0)
            continue;
        Pb__Rule *rule = km_pb_new(arena, &pb__rule__descriptor);
        rule->operations = KM_ARENA_NEW(arena, const char *, KM_GRANT_COUNT);
        for (size_t grant = first; grant < KM_GRANT_COUNT; grant++) {
            if (km_name_list_equal(&keys[grant], &keys[first])) {
                rule->operations[rule->n_operations++] = km_grants_of_transit[grant].name;
                done[grant] = true;
            }
        }
        rule->keys = keys[first].names;
        rule->n_keys = km_grants_of_transit[first].keyless ? 0 : keys[first].count;
        (*rules)[(*count)++] = rule;
    }
}

// A denial has no exceptions, so it can cover keys that a more specific rule allowed.
static void find_own_denials(draft *work, Pb__Policy *policy) {
    const km_translator *translator = work->translator;
    for (size_t grant = 0; policy->n_deny > 0 && grant < KM_GRANT_COUNT; grant++) {
        for (size_t at = 0; work->translation->rules->concerns[grant] && at < class_count(translator, grant); at++) {
            const km_key_class *class = &translator->classes.classes[at];
            km_acl_verdict verdict = decide(work, grant, class->keys);
            const char *pattern = pattern_of(class, grant);
            if (verdict.allowed && pattern && !keymill_allows(&policy, 1, km_grants_of_transit[grant].name, pattern))
                record_loss(work, LOSS_OWN_DENIAL, grant, verdict.allowed_by[0]->rule);
        }
    }
}

static void note_losses(const draft *work) {
    static const char *const causes[LOSS_KINDS] = {
        [LOSS_SHARED_PATTERN] = "would also cover other keys, so the file names only the keys that are moved",
        [LOSS_REFUSAL] = "refuses some requests or some callers, so the file refuses all",
        [LOSS_OWN_DENIAL] = "is under one of the policy's denials, which can have no exceptions",
    };
    for (size_t kind = 0; kind < LOSS_KINDS; kind++)
        if (work->losses[kind].example)
            km_notes_add(work->notes, work->translation->subject, "path \"%.200s\" %s (%s)", work->losses[kind].example,
                         causes[kind], km_name_list_join(&work->losses[kind].grants, work->translator->arena));
}

Pb__Policy *km_translate(const km_translator *translator, const km_translation *translation, km_notes *notes) {
    draft work = {.translator = translator, .translation = translation, .notes = notes};
    for (size_t grant = 0; grant < KM_GRANT_COUNT; grant++)
        if (translation->rules->concerns[grant])
            translate_grant(&work, grant);

    Pb__Policy *policy = km_pb_new(translator->arena, &pb__policy__descriptor);
    make_rules(work.granted, translator->arena, &policy->rules, &policy->n_rules);
    make_rules(work.denied, translator->arena, &policy->deny, &policy->n_deny);
    find_own_denials(&work, policy);
    note_losses(&work);
    return policy;
}
