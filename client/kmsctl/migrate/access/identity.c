#include "client/kmsctl/migrate/access/identity.h"

#include <strings.h>

typedef struct {
    km_access_source *source;
    km_identities *found;
    km_name_list group_ids; // In the order of `groups`.
    const km_json **groups;
    km_name_list attached; // Every policy of an entity or a group.
} identity_walk;

static void add_names(km_name_list *names, const km_json *list, km_arena *arena) {
    KM_JSON_EACH(item, list) {
        if (!km_name_list_has(names, km_access_text(item)))
            km_name_list_append(names, arena, km_arena_text(arena, km_json_string(item)));
    }
}

// A member of a group is a member of that group's parents too.
static void add_group_policies(const identity_walk *walk, km_name_list ids, km_arena *scratch, km_name_list *policies) {
    for (size_t next = 0; next < ids.count; next++) {
        for (size_t i = 0; i < walk->group_ids.count; i++) {
            if (strcmp(walk->group_ids.names[i], ids.names[next]) != 0)
                continue;
            add_names(policies, km_json_get(walk->groups[i], "policies"), walk->source->arena);
            add_names(&ids, km_json_get(walk->groups[i], "parent_group_ids"), scratch);
        }
    }
}

static void add_limit(identity_walk *walk, const km_json *alias, km_identity_limit limit) {
    km_arena *arena = walk->source->arena;
    if (limit.policies.count == 0 && !limit.disabled)
        return;
    limit.mount_accessor = km_arena_text(arena, km_span_of(km_access_field(alias, "mount_accessor")));
    limit.next = walk->found->limits;
    walk->found->limits = KM_ARENA_NEW(arena, km_identity_limit, 1);
    *walk->found->limits = limit;
    for (size_t i = 0; i < limit.policies.count; i++)
        km_name_list_add(&walk->attached, arena, limit.policies.names[i]);
}

static KM_RESULT read_member(km_access_source *source, const char *folder, const km_json *name, km_arena *arena,
                             const km_json **out) {
    return km_vault_read(source->vault, km_arena_printf(arena, "%s/%s", folder, km_access_text(name)), arena, out);
}

static KM_RESULT read_groups(identity_walk *walk) {
    km_arena *arena = walk->source->arena;
    const km_json *listing = NULL;
    KM_TRY(km_vault_list(walk->source->vault, "identity/group/id", arena, &listing));
    const km_json *ids = km_json_get(listing, "keys");
    walk->groups = KM_ARENA_NEW(arena, const km_json *, ids ? ids->count : 0);
    KM_JSON_EACH(id, ids) {
        KM_TRY(read_member(walk->source, "identity/group/id", id, arena, &walk->groups[walk->group_ids.count]));
        km_name_list_append(&walk->group_ids, arena, km_access_text(id));
    }

    for (size_t i = 0; i < walk->group_ids.count; i++) {
        const km_json *alias = km_json_get(walk->groups[i], "alias");
        if (!km_access_is_set(alias))
            continue;
        KM_AUTO(km_arena) scratch = {0};
        km_name_list own_id = {0};
        km_identity_limit limit = {0};
        km_name_list_append(&own_id, &scratch, walk->group_ids.names[i]);
        add_group_policies(walk, own_id, &scratch, &limit.policies);
        add_limit(walk, alias, limit);
    }
    return KM_SUCCESS;
}

static KM_RESULT read_entity(identity_walk *walk, const km_json *id) {
    KM_AUTO(km_arena) scratch = {0};
    km_arena *arena = walk->source->arena;
    const km_json *entity = NULL;
    KM_TRY(read_member(walk->source, "identity/entity/id", id, &scratch, &entity));

    km_identity_limit limit = {.disabled = km_json_true(km_json_get(entity, "disabled"))};
    km_name_list group_ids = {0};
    add_names(&limit.policies, km_json_get(entity, "policies"), arena);
    add_names(&group_ids, km_json_get(entity, "group_ids"), &scratch);
    add_group_policies(walk, group_ids, &scratch, &limit.policies);
    KM_JSON_EACH(alias, km_json_get(entity, "aliases")) {
        limit.alias = km_arena_text(arena, km_span_of(km_access_field(alias, "name")));
        add_limit(walk, alias, limit);
    }
    return KM_SUCCESS;
}

static KM_RESULT read_mfa(km_access_source *source, km_identities *found) {
    const char *folder = "identity/mfa/login-enforcement";
    const km_json *listing = NULL, *rule = NULL;
    KM_TRY(km_vault_list(source->vault, folder, source->arena, &listing));
    KM_JSON_EACH(name, km_json_get(listing, "keys")) {
        KM_TRY(read_member(source, folder, name, source->arena, &rule));
        add_names(&found->mfa_mounts, km_json_get(rule, "auth_method_accessors"), source->arena);
        add_names(&found->mfa_mounts, km_json_get(rule, "auth_method_types"), source->arena);
        found->mfa_for_identities |= km_access_is_set(km_json_get(rule, "identity_entity_ids")) ||
                                     km_access_is_set(km_json_get(rule, "identity_group_ids"));
    }
    return KM_SUCCESS;
}

km_status km_identities_read(km_access_source *source, km_identities *out) {
    identity_walk walk = {.source = source, .found = out};
    const km_json *listing = NULL;
    KM_TRY(read_groups(&walk));
    KM_TRY(km_vault_list(source->vault, "identity/entity/id", source->arena, &listing));
    KM_JSON_EACH(id, km_json_get(listing, "keys")) {
        KM_TRY(read_entity(&walk, id));
    }
    if (walk.attached.count > 0)
        km_notes_add(&source->notes, "entities and groups",
                     "roles keep what their policies refuse, but not what they grant; write a role with a claim for "
                     "each group (%s)",
                     km_name_list_join(&walk.attached, source->arena));
    return read_mfa(source, out);
}

km_status km_identities_limit(const km_identities *identities, const km_json *mount, const char *alias, km_arena *arena,
                              km_name_list *policies) {
    const char *accessor = km_access_field(mount, "accessor");
    if (identities->mfa_for_identities || km_name_list_has(&identities->mfa_mounts, accessor) ||
        km_name_list_has(&identities->mfa_mounts, km_access_field(mount, "type")))
        return km_fail(KM_UNSUPPORTED, "Vault may ask its logins for a second factor (MFA), which Keymill cannot");

    for (const km_identity_limit *limit = identities->limits; limit; limit = limit->next) {
        if (strcmp(limit->mount_accessor, accessor) != 0 ||
            (alias && limit->alias && strcasecmp(alias, limit->alias) != 0))
            continue;
        if (limit->disabled)
            return km_fail(KM_UNSUPPORTED, "it could admit an entity that is disabled in Vault");
        for (size_t i = 0; i < limit->policies.count; i++)
            km_name_list_add(policies, arena, limit->policies.names[i]);
    }
    return KM_SUCCESS;
}
