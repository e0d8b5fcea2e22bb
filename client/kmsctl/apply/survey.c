// Reads what the file covers, and so decides what --prune may remove: whatever else is in run->present. It reads no
// more than it needs, so that a token needs no grant for a kind of item that the file does not have.
#include "client/kmsctl/apply/present.h"
#include "client/kmsctl/apply/report.h"

static bool has_kind(const km_state_item *items, size_t count, km_state_kind kind) {
    for (size_t i = 0; i < count; i++)
        if (items[i].kind == kind)
            return true;
    return false;
}

// Gives the items of the top level to the namespace that the command runs in.
static void place_top_level(km_apply *run, const km_state *namespaces) {
    const char *namespace = run->session.namespace;
    km_state_item *top = km_state_find(&run->wanted, KM_STATE_NAMESPACE, "", "");
    if (!top)
        return;
    const km_state_item *twice = km_state_find(&run->wanted, KM_STATE_NAMESPACE, "", namespace);
    if (twice) {
        km_apply_problem(
            run, twice,
            km_fail(KM_INVALID, "the top level of the file, on line %zu, stands for this namespace too", top->line));
        return;
    }

    // A mistyped --namespace must not make a namespace.
    if (run->session.is_cluster_admin && !km_state_find(namespaces, KM_STATE_NAMESPACE, "", namespace))
        km_apply_problem(
            run, NULL,
            km_fail(KM_NOT_FOUND, "no namespace named '%s'; make it, or name it under 'namespaces'", namespace));
    top->name = namespace;
    for (km_state_item *item = top; item < run->wanted.items + run->wanted.count && !*item->namespace; item++)
        item->namespace = namespace;
    km_state_sort(&run->wanted);
}

static bool needs_issuers(const km_apply *run) {
    for (size_t i = 0; i < run->wanted.count; i++) {
        const km_state_item *item = &run->wanted.items[i];
        if (item->kind == KM_STATE_ISSUER || (item->kind == KM_STATE_ROLE && *((Pb__Role *)item->message)->issuer))
            return true;
    }
    return run->prunes && run->wanted.lists_issuers;
}

// The namespace is the first of its items.
static KM_RESULT read_covered_namespace(km_apply *run, const km_state *namespaces, const km_state_item *items,
                                        size_t count) {
    km_apply_session *session = &run->session;
    const char *namespace = items->name;
    if (!session->is_cluster_admin && strcmp(namespace, session->token->namespace_) != 0)
        return km_fail(KM_DENIED, "permission denied: the token acts only in the namespace '%s'",
                       session->token->namespace_);
    if (!km_state_find(namespaces, KM_STATE_NAMESPACE, "", namespace))
        return KM_SUCCESS;
    km_present_add_namespace(&run->present, run->arena, namespace);

    bool needs_roles = run->prunes || has_kind(items, count, KM_STATE_ROLE);
    if (needs_roles || has_kind(items, count, KM_STATE_POLICY))
        KM_TRY(km_present_read(session, KM_STATE_POLICY, namespace, &run->present));
    if (needs_roles)
        KM_TRY(km_present_read(session, KM_STATE_ROLE, namespace, &run->present));
    if (!has_kind(items, count, KM_STATE_KEY))
        return KM_SUCCESS;
    KM_TRY(km_present_read(session, KM_STATE_KEY, namespace, &run->present));
    return km_present_read_deleted_keys(session, namespace, &run->deleted_keys);
}

// One that has keys is left as it is, with the policies and roles that give access to them.
static KM_RESULT read_omitted_namespace(km_apply *run, const km_state_item *namespace) {
    km_state keys = {0};
    KM_TRY(km_present_read(&run->session, KM_STATE_KEY, namespace->name, &keys));
    KM_TRY(km_present_read_deleted_keys(&run->session, namespace->name, &keys));
    km_state_add(keys.count > 0 ? &run->kept_namespaces : &run->present, run->arena, "", namespace->message);
    if (keys.count > 0)
        return KM_SUCCESS;
    KM_TRY(km_present_read(&run->session, KM_STATE_POLICY, namespace->name, &run->present));
    return km_present_read(&run->session, KM_STATE_ROLE, namespace->name, &run->present);
}

static bool prunes_namespaces(const km_apply *run) {
    return run->prunes && run->wanted.lists_namespaces && run->session.is_cluster_admin &&
           km_state_find(&run->wanted, KM_STATE_NAMESPACE, "", KM_DEFAULT_NAMESPACE);
}

static void read_namespaces(km_apply *run, const km_state *namespaces) {
    for (size_t start = 0, end = 0; start < run->wanted.count; start = end) {
        const km_state_item *first = &run->wanted.items[start];
        end = km_state_end_of_namespace(&run->wanted, start, first->namespace);
        if (first->kind == KM_STATE_NAMESPACE &&
            km_apply_problem(run, first, read_covered_namespace(run, namespaces, first, end - start)))
            return;
    }

    for (size_t i = 0; prunes_namespaces(run) && i < namespaces->count; i++) {
        const km_state_item *item = &namespaces->items[i];
        if (!km_state_find(&run->wanted, KM_STATE_NAMESPACE, "", item->name) &&
            km_apply_problem(run, item, read_omitted_namespace(run, item)))
            return;
    }
}

static bool prunes_an_issuer(const km_apply *run) {
    if (!run->prunes || !run->wanted.lists_issuers)
        return false;
    for (size_t i = 0; i < run->present.count && run->present.items[i].kind == KM_STATE_ISSUER; i++)
        if (!km_state_find(&run->wanted, KM_STATE_ISSUER, "", run->present.items[i].name))
            return true;
    return false;
}

static KM_RESULT read_other_roles(km_apply *run, const km_state *namespaces) {
    for (size_t i = 0; i < namespaces->count; i++)
        if (!km_state_find(&run->present, KM_STATE_NAMESPACE, "", namespaces->items[i].name))
            KM_TRY(km_present_read(&run->session, KM_STATE_ROLE, namespaces->items[i].name, &run->other_roles));
    return KM_SUCCESS;
}

void km_apply_survey(km_apply *run) {
    km_apply_session *session = &run->session;
    km_state namespaces = {0}; // All that the token can see.
    if (!session->is_cluster_admin)
        km_present_add_namespace(&namespaces, run->arena, session->token->namespace_);
    else if (km_apply_problem(run, NULL, km_present_read(session, KM_STATE_NAMESPACE, "", &namespaces)))
        return;
    km_state_sort(&namespaces);

    place_top_level(run, &namespaces);
    if (run->problem_count == 0 && needs_issuers(run))
        km_apply_problem(run, NULL, km_present_read(session, KM_STATE_ISSUER, "", &run->present));
    if (run->problem_count == 0)
        read_namespaces(run, &namespaces);
    km_state_sort(&run->present);
    km_state_sort(&run->deleted_keys);
    if (run->problem_count == 0 && prunes_an_issuer(run))
        km_apply_problem(run, NULL, read_other_roles(run, &namespaces));
}
