// Lists what differs between the file and the cluster, and refuses what cannot be brought about.
#include "client/kmsctl/apply/kmip_bindings.h"
#include "client/kmsctl/apply/report.h"
#include "client/kmsctl/formats/state_fields.h"
#include "common/checks/role_check.h"
#include "common/crypto/key_type.h"
#include "common/objects/object_use.h"

static const km_state_item *counterpart(const km_state *state, const km_state_item *item) {
    return km_state_find(state, item->kind, item->namespace, item->name);
}

// Keys are never removed. An issuer may have been read only because a role names it.
static bool is_pruned(const km_apply *run, const km_state_item *present) {
    if (!run->prunes || present->kind == KM_STATE_KEY || counterpart(&run->wanted, present))
        return false;
    return present->kind != KM_STATE_ISSUER || run->wanted.lists_issuers;
}

// Where the coordinator chooses what the file leaves out, its earlier choice stands.
static void keep_choices(const km_state_item *wanted, const km_state_item *present) {
    if (wanted->kind == KM_STATE_ROLE) {
        Pb__Role *role = wanted->message;
        if (role->approle && !*role->role_id)
            role->role_id = ((Pb__Role *)present->message)->role_id;
    }
    if (wanted->kind == KM_STATE_KEY) {
        Pb__Key *key = wanted->message, *stored = present->message;
        if (!*key->group)
            key->group = stored->group;
        // The mark only says what to do about a missing key. A key loses it when it rotates.
        key->imported = stored->imported;

        const km_key_type *type = NULL;
        if (km_key_type_find(km_span_of(stored->type), &type).code == KM_OK && type->max_key_bytes > 0) {
            key->size_bytes = key->size_bytes ? key->size_bytes : (uint32_t)type->key_bytes;
            stored->size_bytes = stored->size_bytes ? stored->size_bytes : (uint32_t)type->key_bytes;
        }
    }
}

static KM_RESULT check_key_update(const Pb__Key *key, const Pb__Key *stored, const km_state_fields *changed) {
    for (const km_state_field *field = changed->fields; field < changed->fields + changed->count; field++) {
        if (!field->fixed)
            continue;
        KM_AUTO(km_buffer) has = {0};
        KM_AUTO(km_buffer) wants = {0};
        km_state_print_field(stored, field, 0, &has);
        km_state_print_field(key, field, 0, &wants);
        return km_fail(KM_PRECONDITION,
                       "it was created with '%.*s', which cannot change to '%.*s'; correct the file, or give the new "
                       "key another name",
                       KM_SHOW(km_span_trim(km_buffer_span(&has))), KM_SHOW(km_span_trim(km_buffer_span(&wants))));
    }
    if (key->rotation_period_seconds > 0 && !stored->rotation_allowed)
        return km_fail(KM_PRECONDITION, "it was imported without allowing rotation, so it takes no rotation_period");
    return KM_SUCCESS;
}

// A new key of that name would read none of the old one's data, and would keep the old one from being brought back.
static KM_RESULT check_not_deleted(km_apply *run, const km_state_item *key) {
    if (!counterpart(&run->deleted_keys, key))
        return KM_SUCCESS;
    return km_fail(KM_PRECONDITION, "it was deleted; take it out of the file, or run 'kmsctl key undelete', or "
                                    "'kmsctl key create' for a new key of that name");
}

// Returns whether it must change.
static bool compare(km_apply *run, const km_state_item *wanted) {
    km_apply_change change = {.action = KM_APPLY_CREATE, .wanted = wanted};
    change.present = counterpart(&run->present, wanted);
    if (change.present && wanted->kind == KM_STATE_KEY && km_key_is_object(change.present->message)) {
        km_apply_problem(
            run, wanted,
            km_fail(KM_PRECONDITION, "it is an object, which its client manages; take it out of the file"));
        return false;
    }
    if (change.present) {
        km_state_fields changed;
        keep_choices(wanted, change.present);
        km_state_differing_fields(wanted->message, change.present->message, &changed);
        if (changed.count == 0)
            return false;
        change.action = KM_APPLY_UPDATE;
        if (wanted->kind == KM_STATE_KEY)
            km_apply_problem(run, wanted, check_key_update(wanted->message, change.present->message, &changed));
    } else if (wanted->kind == KM_STATE_KEY) {
        km_apply_problem(run, wanted, check_not_deleted(run, wanted));
        if (((Pb__Key *)wanted->message)->imported)
            change.action = KM_APPLY_IMPORT;
    }
    run->changes[run->change_count++] = change;
    return true;
}

// A stored role can outlive what it names. That is an error only if the role is to be written.
static KM_RESULT check_reference(const km_apply *run, bool is_written, km_state_kind kind, const char *namespace,
                                 const char *name) {
    const char *noun = km_state_kinds[kind].noun;
    if (km_state_find(&run->wanted, kind, namespace, name))
        return KM_SUCCESS;
    const km_state_item *present = km_state_find(&run->present, kind, namespace, name);
    if (!present && is_written)
        return km_fail(KM_NOT_FOUND, "neither the file nor the cluster has its %s '%.128s'", noun, name);
    if (present && is_pruned(run, present))
        return km_fail(KM_PRECONDITION, "--prune would remove its %s '%.128s'; add that to the file", noun, name);
    return KM_SUCCESS;
}

static KM_RESULT check_references(const km_apply *run, const km_state_item *item, bool is_written) {
    const Pb__Role *role = item->message;
    if (role->n_policies > KM_MAX_TOKEN_POLICIES)
        return km_fail(KM_INVALID, "a role gives at most %d policies", KM_MAX_TOKEN_POLICIES);
    for (size_t i = 0; i < role->n_policies; i++)
        if (strcmp(role->policies[i], KM_ADMIN_POLICY) != 0)
            KM_TRY(check_reference(run, is_written, KM_STATE_POLICY, item->namespace, role->policies[i]));
    return *role->issuer ? check_reference(run, is_written, KM_STATE_ISSUER, "", role->issuer) : KM_SUCCESS;
}

static KM_RESULT check_authority(const km_apply *run, const km_state_item *item) {
    if (item->kind == KM_STATE_ISSUER && !run->session.is_cluster_admin)
        return km_fail(KM_DENIED, "permission denied: only an admin of the default namespace can change issuers");
    return KM_SUCCESS;
}

// A job that removed its own role or policy could neither finish this run nor make the one that puts it back.
static KM_RESULT check_caller_keeps_access(const km_apply *run, const km_state_item *removed) {
    const Pb__Token *token = run->session.token;
    bool is_own = removed->kind == KM_STATE_ROLE && strcmp(token->role, removed->name) == 0;
    for (size_t i = 0; removed->kind == KM_STATE_POLICY && i < token->n_policies; i++)
        is_own |= strcmp(token->policies[i], removed->name) == 0;
    if (is_own && strcmp(token->namespace_, removed->namespace) == 0)
        return km_fail(KM_PRECONDITION, "--prune does not remove what this command's own token has its access from; "
                                        "add it to the file, or use another token");
    return KM_SUCCESS;
}

void km_apply_find_changes(km_apply *run) {
    run->changes = KM_ARENA_NEW(run->arena, km_apply_change, run->wanted.count + run->present.count);
    for (size_t i = 0; i < run->wanted.count; i++) {
        const km_state_item *wanted = &run->wanted.items[i];
        bool is_written = compare(run, wanted);
        if (wanted->kind == KM_STATE_ROLE)
            km_apply_problem(run, wanted, check_references(run, wanted, is_written));
    }
    for (size_t i = 0; i < run->other_roles.count; i++) {
        const km_state_item *item = &run->other_roles.items[i];
        const char *issuer = ((const Pb__Role *)item->message)->issuer;
        km_apply_problem(run, item, check_reference(run, false, KM_STATE_ISSUER, "", issuer));
    }

    for (size_t i = 0; i < run->present.count; i++)
        if (is_pruned(run, &run->present.items[i]))
            run->changes[run->change_count++] =
                (km_apply_change){.action = KM_APPLY_REMOVE, .present = &run->present.items[i]};

    for (size_t i = 0; i < run->change_count; i++) {
        const km_state_item *item = km_apply_item(&run->changes[i]);
        km_apply_problem(run, item, check_authority(run, item));
        km_apply_problem(run, item, km_apply_check_kmip_binding(run, &run->changes[i]));
        if (run->changes[i].action == KM_APPLY_REMOVE)
            km_apply_problem(run, item, check_caller_keeps_access(run, item));
    }
}
