// Orders the calls so that whatever an item names exists, and no denial lapses between two of them.
//
// A token may hold any of a namespace's policies together. If a denial moves from one policy to another, or comes or
// goes with a grant in another, writing them one by one could allow for a moment what is refused both before and after.
// So all new denials are written first, then the grants change, and the old denials go last.
#include <stdlib.h>

#include "client/kmsctl/apply/kmip_bindings.h"
#include "client/kmsctl/apply/report.h"
#include "common/checks/policy_check.h"
#include "common/formats/message.h"

typedef enum {
    PUT_ISSUERS,
    CREATE_NAMESPACES,
    RELEASE_KMIP_NAMES,
    // Each namespace goes through all of these before the next begins.
    ADD_DENIALS,
    CHANGE_GRANTS,
    PUT_KEYS,
    PUT_ROLES,
    REMOVE_ROLES,
    REMOVE_POLICIES,
    DROP_DENIALS,
    // The rest belong to the cluster again.
    REMOVE_NAMESPACES,
    REMOVE_ISSUERS,
} phase;

// Policies have add_policy_steps.
static const struct {
    phase put, remove;
} phases[KM_STATE_KINDS] = {
    [KM_STATE_ISSUER] = {.put = PUT_ISSUERS, .remove = REMOVE_ISSUERS},
    [KM_STATE_NAMESPACE] = {.put = CREATE_NAMESPACES, .remove = REMOVE_NAMESPACES},
    [KM_STATE_KEY] = {.put = PUT_KEYS},
    [KM_STATE_ROLE] = {.put = PUT_ROLES, .remove = REMOVE_ROLES},
};

enum { MAX_STEPS_PER_CHANGE = 3 };

static void add_step(km_apply *run, km_apply_change *change, phase when, Pb__Policy *interim) {
    run->steps[run->step_count++] =
        (km_apply_step){.change = change, .is_interim = interim != NULL, .interim = interim, .phase = when};
    km_status status = interim ? km_policy_check(interim) : KM_SUCCESS;
    if (status.code != KM_OK)
        km_apply_problem(run, km_apply_item(change),
                         km_fail(status.code,
                                 "it must hold its old and new denials together for a moment, but %s; "
                                 "change it by itself first",
                                 status.message));
}

static bool has_rule(Pb__Rule *const *rules, size_t count, const Pb__Rule *rule) {
    for (size_t i = 0; i < count; i++)
        if (km_messages_equal(rules[i], rule))
            return true;
    return false;
}

static bool has_rules(Pb__Rule *const *rules, size_t count, Pb__Rule *const *sought, size_t sought_count) {
    for (size_t i = 0; i < sought_count; i++)
        if (!has_rule(rules, count, sought[i]))
            return false;
    return true;
}

// The grants of one policy, with the denials of both the old and the new.
static Pb__Policy *with_all_denials(km_arena *arena, const Pb__Policy *grants, const Pb__Policy *old,
                                    const Pb__Policy *new) {
    Pb__Policy *policy = KM_ARENA_NEW(arena, Pb__Policy, 1);
    *policy = *old;
    policy->rules = grants->rules;
    policy->n_rules = grants->n_rules;
    policy->deny = KM_ARENA_NEW(arena, Pb__Rule *, old->n_deny + new->n_deny);
    policy->n_deny = 0;
    for (size_t i = 0; i < old->n_deny + new->n_deny; i++) {
        Pb__Rule *rule = i < old->n_deny ? old->deny[i] : new->deny[i - old->n_deny];
        if (!has_rule(policy->deny, policy->n_deny, rule))
            policy->deny[policy->n_deny++] = rule;
    }
    return policy;
}

// A policy that does not exist counts as one without rules: tokens may still hold its name.
static void add_policy_steps(km_apply *run, km_apply_change *change, bool is_alone) {
    Pb__Policy none = PB__POLICY__INIT;
    none.name = km_apply_item(change)->name;
    const Pb__Policy *old = change->present ? change->present->message : &none;
    const Pb__Policy *new = change->wanted ? change->wanted->message : &none;
    bool adds_denials = !has_rules(old->deny, old->n_deny, new->deny, new->n_deny);
    bool drops_denials = !has_rules(new->deny, new->n_deny, old->deny, old->n_deny);
    bool changes_grants = !has_rules(old->rules, old->n_rules, new->rules, new->n_rules) ||
                          !has_rules(new->rules, new->n_rules, old->rules, old->n_rules);

    phase last = ADD_DENIALS;
    if (drops_denials)
        last = DROP_DENIALS;
    else if (!change->wanted)
        last = REMOVE_POLICIES;
    else if (changes_grants)
        last = CHANGE_GRANTS;

    if (!is_alone && adds_denials && last > ADD_DENIALS)
        add_step(run, change, ADD_DENIALS, with_all_denials(run->arena, old, old, new));
    if (!is_alone && changes_grants && drops_denials)
        add_step(run, change, CHANGE_GRANTS, with_all_denials(run->arena, new, old, new));
    add_step(run, change, last, NULL);
}

// One write is atomic, so a namespace's only change needs no interim steps.
static bool is_only_change(const km_apply *run, const km_apply_change *change) {
    for (const km_apply_change *other = run->changes; other < run->changes + run->change_count; other++)
        if (other != change && strcmp(km_apply_item(other)->namespace, km_apply_item(change)->namespace) == 0)
            return false;
    return true;
}

static bool is_within_namespace(const km_apply_step *step) {
    return step->phase >= ADD_DENIALS && step->phase <= DROP_DENIALS;
}

static int compare_steps(const void *left, const void *right) {
    const km_apply_step *a = left, *b = right;
    const km_state_item *first = km_apply_item(a->change), *second = km_apply_item(b->change);
    int order = is_within_namespace(a) && is_within_namespace(b) ? strcmp(first->namespace, second->namespace) : 0;
    if (order == 0)
        order = (int)a->phase - (int)b->phase;
    return order != 0 ? order : strcmp(first->name, second->name);
}

// The coordinator removes a namespace with all that it holds, or else refuses because it has keys: ones that are new,
// or that the token may not list. Its policies and roles must still be there then.
static bool goes_with_namespace(const km_apply *run, const km_state_item *item) {
    return (item->kind == KM_STATE_POLICY || item->kind == KM_STATE_ROLE) &&
           !km_state_find(&run->wanted, KM_STATE_NAMESPACE, "", item->namespace);
}

// The coordinator refuses a KMIP name that another role still has.
static void add_releasing_role_steps(km_apply *run, km_apply_change *change) {
    if (change->wanted)
        run->steps[run->step_count++] =
            (km_apply_step){.change = change,
                            .is_interim = true,
                            .interim = km_apply_without_taken_kmip_names(run, change->present),
                            .phase = RELEASE_KMIP_NAMES};
    add_step(run, change, change->wanted ? PUT_ROLES : RELEASE_KMIP_NAMES, NULL);
}

void km_apply_order(km_apply *run) {
    run->steps = KM_ARENA_NEW(run->arena, km_apply_step, MAX_STEPS_PER_CHANGE * run->change_count);
    for (km_apply_change *change = run->changes; change < run->changes + run->change_count; change++) {
        km_state_kind kind = km_apply_item(change)->kind;
        if (km_apply_kmip_name_taker(run, change->present))
            add_releasing_role_steps(run, change);
        else if (goes_with_namespace(run, km_apply_item(change)))
            continue;
        else if (kind == KM_STATE_POLICY)
            add_policy_steps(run, change, is_only_change(run, change));
        else if (change->action != KM_APPLY_IMPORT)
            add_step(run, change, change->wanted ? phases[kind].put : phases[kind].remove, NULL);
    }
    qsort(run->steps, run->step_count, sizeof *run->steps, compare_steps);
}
