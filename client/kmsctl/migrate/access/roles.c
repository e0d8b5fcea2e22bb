#include "client/kmsctl/migrate/access/roles.h"

#include "client/kmsctl/migrate/access/auth_method.h"
#include "client/kmsctl/migrate/access/identity.h"
#include "common/checks/issuer_check.h"
#include "common/checks/role_check.h"
#include "common/net/http/http_client.h"

static const km_auth_method *const methods[] = {&km_approle_method, &km_jwt_method, &km_oidc_method,
                                                &km_kubernetes_method, &km_cert_method};

// The fields that roles of every kind have. Those without "token_" repeat the others under older names.
static const char *const token_fields[] = {
    "token_policies",
    "token_no_default_policy",
    "token_ttl",
    "token_max_ttl",
    "token_explicit_max_ttl",
    "token_period",
    "token_type",
    "policies",
    "ttl",
    "max_ttl",
    "period",
    "alias_metadata",
    NULL,
};

typedef struct {
    km_auth_mount mount;
    const km_auth_method *method;
    const km_json *role_names;
} mount_of_roles;

typedef struct {
    km_access_source *source;
    const km_source_policies *policies;
    km_identities identities;
    mount_of_roles *mounts;
    size_t mount_count;
} role_walk;

static bool is_listed(const char *const *names, km_span name) {
    for (; *names; names++)
        if (km_span_is(name, *names))
            return true;
    return false;
}

// A field that a later Vault adds may be a limit too, so only known ones pass.
static KM_RESULT check_fields(const km_json *fields, const km_auth_method *method) {
    KM_JSON_EACH(field, fields) {
        if (km_access_is_set(field) && !is_listed(token_fields, field->name) && !is_listed(method->fields, field->name))
            return km_fail(KM_UNSUPPORTED, "it has %.*s, which Keymill lacks", KM_SHOW(field->name));
    }
    return KM_SUCCESS;
}

// A limit of 0 is none.
static int64_t at_most(int64_t seconds, int64_t limit) {
    return limit > 0 ? KM_MIN(seconds, limit) : seconds;
}

static void set_lifetimes(km_role_draft *draft) {
    const km_json *fields = draft->fields, *tuning = draft->mount->tuning;
    int64_t period = km_access_number(fields, "token_period");
    int64_t longest = at_most(at_most(INT64_MAX, km_access_number(tuning, "max_lease_ttl")),
                              km_access_number(fields, "token_max_ttl"));
    int64_t ttl = period ?: km_access_number(fields, "token_ttl") ?: km_access_number(tuning, "default_lease_ttl");
    int64_t max_ttl = at_most(period ? INT64_MAX : longest, km_access_number(fields, "token_explicit_max_ttl"));
    ttl = KM_MIN(at_most(KM_MIN(longest, max_ttl), ttl), KM_MAX_ROLE_TTL_SECONDS);

    // A batch token cannot be renewed.
    const char *of_mount = km_access_field(tuning, "token_type"), *of_role = km_access_field(fields, "token_type");
    if (strstr(of_mount, "batch") || strstr(of_role, "batch"))
        max_ttl = ttl;
    if (period && max_ttl > KM_MAX_ROLE_TTL_SECONDS)
        km_role_note(draft, "its tokens were periodic, and now end after %d days", KM_MAX_ROLE_TTL_SECONDS / 86400);
    draft->role->ttl_seconds = (uint64_t)ttl;
    draft->role->max_ttl_seconds = (uint64_t)KM_MIN(max_ttl, KM_MAX_ROLE_TTL_SECONDS);
}

static km_name_list policies_held(const km_json *fields, km_arena *arena) {
    km_name_list held = {0};
    KM_JSON_EACH(name, km_json_get(fields, "token_policies")) {
        km_name_list_add(&held, arena, km_access_text(name));
    }
    if (!km_json_true(km_json_get(fields, "token_no_default_policy")))
        km_name_list_add(&held, arena, "default");
    return held;
}

// Keymill's roles share one list, whatever their kind.
static const char *name_for(const role_walk *walk, const mount_of_roles *from, const char *name) {
    for (const mount_of_roles *other = walk->mounts; other < walk->mounts + walk->mount_count; other++)
        if (other != from && km_access_lists(other->role_names, name))
            return km_access_new_name(walk->source, KM_STATE_ROLE,
                                      km_arena_printf(walk->source->arena, "%s-%s", from->mount.path, name));
    return km_access_new_name(walk->source, KM_STATE_ROLE, name);
}

static void note_other_mounts(const role_walk *walk, km_role_draft *draft, const km_name_list *held) {
    const km_name_list *others = &walk->source->other_mounts;
    for (size_t i = 0; i < others->count; i++)
        if (km_policies_reach(walk->policies, held, others->names[i]))
            km_role_note(draft, "it also reaches the mount '%s'; for one login to both, join its two roles",
                         others->names[i]);
}

// One role or issuer that Keymill refuses would stop the whole file from being applied.
static KM_RESULT check_accepted(const km_role_draft *draft) {
    Pb__Role trial = *draft->role;
    const char *policies[] = {"pending"};
    trial.policies = policies;
    trial.n_policies = 1;
    if (draft->issuer)
        trial.issuer = "pending";
    km_status status = km_role_check(&trial);
    if (status.code == KM_OK && draft->issuer) {
        Pb__Issuer issuer = *draft->issuer;
        issuer.name = trial.issuer;
        status = km_issuer_check(&issuer, km_http_client_check_url);
    }
    return status.code == KM_OK ? status : km_fail(KM_UNSUPPORTED, "Keymill would refuse it: %.220s", status.message);
}

static KM_RESULT fill_role(role_walk *walk, const mount_of_roles *from, const km_name_list *held,
                           km_role_draft *draft) {
    if (km_name_list_has(held, "root"))
        return km_fail(KM_UNSUPPORTED, "it has the policy 'root'");
    KM_TRY(check_fields(draft->fields, from->method));
    KM_TRY(from->method->admit(draft));
    set_lifetimes(draft);
    KM_TRY(check_accepted(draft));

    km_name_list limits = {0};
    const char *alias = draft->role->approle ? draft->role->role_id : NULL;
    KM_TRY(km_identities_limit(&walk->identities, from->mount.listing, alias, walk->source->arena, &limits));
    KM_TRY(km_policies_give(walk->source, walk->policies, held, &limits, draft->subject, draft->role));
    note_other_mounts(walk, draft, held);
    return KM_SUCCESS;
}

static void add_to_file(role_walk *walk, km_auth_mount *mount, const km_role_draft *draft) {
    km_access_source *source = walk->source;
    if (draft->issuer && !mount->issuer) {
        mount->issuer = draft->issuer;
        mount->issuer->name =
            km_access_new_name(source, KM_STATE_ISSUER, km_arena_printf(source->arena, "vault-%s", mount->path));
        km_state_add(&source->state, source->arena, "", mount->issuer);
    }
    if (draft->issuer)
        draft->role->issuer = mount->issuer->name;
    km_state_add(&source->state, source->arena, "", draft->role);
    for (const km_access_note *note = draft->notes.first; note; note = note->next)
        km_notes_add(&source->notes, note->subject, "%s", note->detail);
}

static KM_RESULT bring_role(role_walk *walk, mount_of_roles *from, const char *name) {
    km_access_source *source = walk->source;
    km_arena *arena = source->arena;
    km_role_draft draft = {.source = source,
                           .mount = &from->mount,
                           .path =
                               km_arena_printf(arena, "auth/%s/%s/%s", from->mount.path, from->method->folder, name),
                           .subject = km_arena_printf(arena, "role %s/%s", from->mount.path, name),
                           .role = km_pb_new(arena, &pb__role__descriptor),
                           .notes = {.arena = arena}};
    KM_TRY(km_vault_read(source->vault, draft.path, arena, &draft.fields));
    km_name_list held = policies_held(draft.fields, arena);
    if (!km_policies_reach(walk->policies, &held, km_vault_mount(source->vault)) && !km_name_list_has(&held, "root"))
        return KM_SUCCESS;

    draft.role->name = name_for(walk, from, name);
    if (strcmp(draft.role->name, km_arena_printf(arena, "%s%s", source->name_prefix, name)) != 0)
        km_role_note(&draft, "it is named '%s' in Keymill", draft.role->name);
    km_status status = fill_role(walk, from, &held, &draft);
    if (status.code == KM_UNSUPPORTED) {
        km_notes_add(&source->notes, draft.subject, "left out, because %s", status.message);
        return KM_SUCCESS;
    }
    KM_TRY(status);
    add_to_file(walk, &from->mount, &draft);
    return KM_SUCCESS;
}

static const km_auth_method *find_method(const char *type) {
    for (size_t i = 0; i < KM_COUNT(methods); i++)
        if (strcmp(methods[i]->type, type) == 0)
            return methods[i];
    return NULL;
}

static KM_RESULT read_mount(role_walk *walk, const km_json *listed) {
    km_access_source *source = walk->source;
    km_arena *arena = source->arena;
    const char *path = km_access_mount_name(listed, arena), *type = km_access_field(listed, "type");
    mount_of_roles found = {.mount = {.path = path, .listing = listed}, .method = find_method(type)};
    if (!found.method) {
        if (strcmp(type, "token") != 0 && strcmp(type, "ns_token") != 0)
            km_notes_add(&source->notes, km_arena_printf(arena, "auth mount %s", path),
                         "left out, because Keymill has no logins of the type '%.64s'", type);
        return KM_SUCCESS;
    }

    const km_json *roles = NULL;
    KM_TRY(
        km_vault_list(source->vault, km_arena_printf(arena, "auth/%s/%s", path, found.method->folder), arena, &roles));
    KM_TRY(km_vault_read(source->vault, km_arena_printf(arena, "sys/mounts/auth/%s/tune", path), arena,
                         &found.mount.tuning));
    if (found.method->has_config) {
        km_status status =
            km_vault_read(source->vault, km_arena_printf(arena, "auth/%s/config", path), arena, &found.mount.config);
        if (status.code != KM_NOT_FOUND)
            KM_TRY(status);
    }
    found.role_names = km_json_get(roles, "keys");
    walk->mounts[walk->mount_count++] = found;
    return KM_SUCCESS;
}

static KM_RESULT check_chosen_issuers(const role_walk *walk) {
    for (const char *const *choice = walk->source->chosen_issuers; *choice; choice++) {
        km_span rest = km_span_of(*choice), path = km_span_split(&rest, '=');
        bool is_known = false;
        for (size_t i = 0; i < walk->mount_count; i++)
            is_known |= walk->mounts[i].method->has_config && km_span_is(path, walk->mounts[i].mount.path);
        if (!is_known)
            return km_fail(KM_NOT_FOUND, "Vault has no JWT, OIDC or Kubernetes auth mount '%.*s'; check --issuer",
                           KM_SHOW(path));
    }
    return KM_SUCCESS;
}

km_status km_roles_bring(km_access_source *source, const km_source_policies *policies) {
    role_walk walk = {.source = source, .policies = policies};
    const km_json *listing = NULL;
    KM_TRY(km_vault_read(source->vault, "sys/auth", source->arena, &listing));
    walk.mounts = KM_ARENA_NEW(source->arena, mount_of_roles, listing->count);
    KM_JSON_EACH(listed, listing) {
        KM_TRY(read_mount(&walk, listed));
    }
    KM_TRY(check_chosen_issuers(&walk));
    KM_TRY(km_identities_read(source, &walk.identities));

    for (mount_of_roles *from = walk.mounts; from < walk.mounts + walk.mount_count; from++) {
        KM_JSON_EACH(name, from->role_names) {
            KM_TRY(bring_role(&walk, from, km_access_text(name)));
        }
    }
    return KM_SUCCESS;
}
