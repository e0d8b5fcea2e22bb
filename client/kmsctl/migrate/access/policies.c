#include "client/kmsctl/migrate/access/policies.h"

#include <strings.h>

#include "common/checks/policy_check.h"
#include "common/checks/role_check.h"

enum { MAX_POLICIES = 10000 };
#define REFUSALS_ARE_LOST "; a token that you make by hand will lack what it refuses"

static const char *subject_of(km_access_source *source, const km_source_policy *policy) {
    return km_arena_printf(source->arena, "policy %s", policy->name);
}

static bool is_in_table(const km_acl_table *table, const km_acl_rule *rule) {
    for (size_t grant = 0; grant < KM_GRANT_COUNT; grant++)
        for (size_t i = 0; i < KM_MAX_GRANT_PATHS; i++)
            for (const km_acl_entry *entry = table->entries[grant][i]; entry; entry = entry->next)
                if (entry->rule == rule)
                    return true;
    return false;
}

static void note_rules_left_out(km_access_source *source, const km_source_policy *policy) {
    const char *subject = subject_of(source, policy);
    const char *mount = km_arena_printf(source->arena, "%s/", km_vault_mount(source->vault));
    for (const km_acl_rule *rule = policy->rules; rule; rule = rule->next) {
        if (!is_in_table(&policy->table, rule)) {
            if (km_span_starts_with(rule->stem, mount))
                km_notes_add(&source->notes, subject, "path \"%.200s\" covers nothing that Keymill has a grant for",
                             rule->path);
        } else if (rule->capabilities & KM_ACL_DENY) {
            continue;
        } else if (rule->is_template) {
            km_notes_add(&source->notes, subject, "path \"%.200s\" is a template, so it grants nothing", rule->path);
        } else if (rule->condition) {
            km_notes_add(&source->notes, subject,
                         "path \"%.200s\" has %.64s, which Keymill lacks, so it grants nothing", rule->path,
                         rule->condition);
        }
    }
}

static KM_RESULT read_policy(km_access_source *source, const char *name, km_source_policy *policy) {
    KM_AUTO(km_arena) scratch = {0};
    const km_json *data = NULL;
    KM_TRY(km_vault_read(source->vault, km_arena_printf(&scratch, "sys/policies/acl/%s", name), &scratch, &data));
    if (!km_json_is(km_json_get(data, "policy"), KM_JSON_STRING))
        return km_fail(KM_INVALID, "Vault did not show the text of the policy '%.100s'", name);

    policy->name = name;
    km_status parsed = km_acl_policy_parse(km_json_get(data, "policy")->text, source->arena, &policy->rules);
    policy->unreadable = parsed.code != KM_OK;
    if (policy->unreadable)
        km_notes_add(&source->notes, subject_of(source, policy),
                     "left out, because it was not understood: %s" REFUSALS_ARE_LOST, parsed.message);
    km_acl_table_add(&policy->table, policy->rules, km_vault_mount(source->vault), source->arena);
    return KM_SUCCESS;
}

static bool grants(const Pb__Policy *policy, const char *grant) {
    for (size_t i = 0; i < policy->n_rules; i++)
        for (size_t j = 0; j < policy->rules[i]->n_operations; j++)
            if (strcmp(policy->rules[i]->operations[j], grant) == 0)
                return true;
    return false;
}

// These grants also do things for which Vault has no route.
static void note_wider_grants(km_access_source *source, const Pb__Policy *policy, const char *subject) {
    if (grants(policy, "key.update"))
        km_notes_add(&source->notes, subject,
                     KM_WIDER "key.update also disables, enables and labels a key, and ends its publication");
    if (grants(policy, "key.create") || grants(policy, "key.import"))
        km_notes_add(&source->notes, subject,
                     KM_WIDER "if the cluster has an HSM, key.create makes keys in it, and with key.import adopts the "
                              "keys that are there");
}

static KM_RESULT add_to_file(km_access_source *source, Pb__Policy *policy, const char *name, const char *origin,
                             const char *subject) {
    policy->name = km_access_new_name(source, KM_STATE_POLICY, name);
    km_status checked = km_policy_check(policy);
    if (checked.code != KM_OK)
        return km_fail(KM_UNSUPPORTED, "%.160s; with --prefix, one pattern can stand for many keys", checked.message);
    km_state_add(&source->state, source->arena, "", policy)->comment = origin;
    note_wider_grants(source, policy, subject);
    return KM_SUCCESS;
}

static void bring_policy(km_access_source *source, const km_translator *translator, km_source_policy *policy) {
    const km_translation translation = {.rules = &policy->table, .subject = subject_of(source, policy)};
    note_rules_left_out(source, policy);
    Pb__Policy *translated = km_translate(translator, &translation, &source->notes);
    if (translated->n_rules + translated->n_deny == 0)
        return;

    const char *origin = translated->n_deny == 0 ? "From Vault's policy."
                                                 : "From Vault's policy. It denies what its rules take away from less "
                                                   "specific ones, also in other policies.";
    km_status added = add_to_file(source, translated, policy->name, origin, translation.subject);
    if (added.code != KM_OK) {
        km_notes_add(&source->notes, translation.subject, "left out, because %s" REFUSALS_ARE_LOST, added.message);
        return;
    }
    policy->translated = translated;
    if (strcmp(translated->name, km_arena_printf(source->arena, "%s%s", source->name_prefix, policy->name)) != 0)
        km_notes_add(&source->notes, translation.subject, "it is named '%s' in Keymill", translated->name);
    if (strcmp(policy->name, "default") == 0)
        km_notes_add(&source->notes, translation.subject,
                     "Vault adds it to every token and Keymill does not, so name it when you make one");
}

// Vault Enterprise has policies that can refuse what those of this namespace allow.
static KM_RESULT note_policies_not_read(km_access_source *source) {
    static const char *const folders[] = {"sys/policies/egp", "sys/policies/rgp"};
    for (size_t i = 0; i < KM_COUNT(folders); i++) {
        const km_json *listing = NULL;
        km_status status = km_vault_list(source->vault, folders[i], source->arena, &listing);
        if (status.code == KM_UNAVAILABLE)
            return status;
        if (status.code != KM_OK)
            km_notes_add(&source->notes, folders[i],
                         KM_WIDER "any Sentinel policies there do not come over, and could not be listed: %s",
                         status.message);
        KM_JSON_EACH(name, km_json_get(listing, "keys")) {
            km_notes_add(&source->notes, folders[i],
                         KM_WIDER "what the Sentinel policy '%.100s' refuses is not refused", km_access_text(name));
        }
    }
    if (source->vault_namespace)
        km_notes_add(&source->notes, km_arena_printf(source->arena, "namespace %s", source->vault_namespace),
                     KM_WIDER "what the policies and groups of the namespaces above it refuse is not refused");
    return KM_SUCCESS;
}

km_status km_policies_bring(km_access_source *source, const km_key_naming *naming, km_source_policies *out) {
    const km_json *listing = NULL;
    KM_TRY(km_vault_list(source->vault, "sys/policies/acl", source->arena, &listing));
    const km_json *names = km_json_get(listing, "keys");
    if (!km_json_is(names, KM_JSON_ARRAY) || names->count > MAX_POLICIES)
        return km_fail(KM_INVALID, "Vault must list from 1 to %d policies", MAX_POLICIES);

    km_source_policies all = {.policies = KM_ARENA_NEW(source->arena, km_source_policy, names->count)};
    km_acl_table *every_rule = KM_ARENA_NEW(source->arena, km_acl_table, 1);
    KM_JSON_EACH(name, names) {
        km_source_policy *policy = &all.policies[all.count++];
        KM_TRY(read_policy(source, km_access_text(name), policy));
        km_acl_table_add(every_rule, policy->rules, km_vault_mount(source->vault), source->arena);
    }

    all.translator = km_translator_make(km_key_classes_make(every_rule, naming, source->arena), source->arena);
    for (size_t i = 0; i < all.count; i++)
        km_translator_add(&all.translator, &all.policies[i].table);
    for (size_t i = 0; i < all.count; i++)
        bring_policy(source, &all.translator, &all.policies[i]);
    *out = all;
    return note_policies_not_read(source);
}

// Vault ignores the case of a policy's name, and a name that no policy has.
static bool is_named(const km_source_policy *policy, const km_name_list *names) {
    for (size_t i = 0; i < names->count; i++)
        if (strcasecmp(names->names[i], policy->name) == 0)
            return true;
    return false;
}

bool km_policies_reach(const km_source_policies *all, const km_name_list *names, const char *mount) {
    KM_AUTO(km_arena) scratch = {0};
    km_acl_table table = {0};
    for (const km_source_policy *policy = all->policies; policy < all->policies + all->count; policy++) {
        if (!is_named(policy, names))
            continue;
        if (policy->unreadable)
            return true;
        km_acl_table_add(&table, policy->rules, mount, &scratch);
    }
    return km_acl_table_may_allow(&table);
}

typedef struct {
    km_acl_table rules; // Of all the policies that the role holds.
    const km_acl_table **limits;
    size_t limit_count;
    Pb__Policy **translated;
    size_t translated_count;
} role_policies;

static KM_RESULT collect(km_access_source *source, const km_source_policies *all, const km_name_list *held,
                         const km_name_list *limits, km_arena *arena, role_policies *out) {
    out->limits = KM_ARENA_NEW(arena, const km_acl_table *, all->count);
    out->translated = KM_ARENA_NEW(arena, Pb__Policy *, all->count);
    for (const km_source_policy *policy = all->policies; policy < all->policies + all->count; policy++) {
        bool is_held = is_named(policy, held);
        if (!is_held && !is_named(policy, limits))
            continue;
        if (policy->unreadable)
            return km_fail(KM_UNSUPPORTED, "the policy '%.100s' was not understood, and may refuse something",
                           policy->name);
        if (!is_held) {
            out->limits[out->limit_count++] = &policy->table;
            continue;
        }
        km_acl_table_add(&out->rules, policy->rules, km_vault_mount(source->vault), arena);
        if (policy->translated)
            out->translated[out->translated_count++] = policy->translated;
    }
    return KM_SUCCESS;
}

km_status km_policies_give(km_access_source *source, const km_source_policies *all, const km_name_list *held,
                           const km_name_list *limits, const char *subject, Pb__Role *role) {
    KM_AUTO(km_arena) scratch = {0};
    role_policies found = {0};
    KM_TRY(collect(source, all, held, limits, &scratch, &found));

    km_notes losses = {.arena = &scratch};
    const km_translation together = {.rules = &found.rules,
                                     .stands_alone = true,
                                     .limits = found.limits,
                                     .limit_count = found.limit_count,
                                     .subject = subject};
    Pb__Policy *own = km_translate(&all->translator, &together, &losses);
    if (own->n_rules == 0)
        return km_fail(KM_UNSUPPORTED, "its policies allow nothing that Keymill can grant");

    if (found.translated_count > KM_MAX_TOKEN_POLICIES ||
        !km_translations_agree(&all->translator, found.translated, found.translated_count, own)) {
        km_span name = km_span_from(km_span_of(role->name), strlen(source->name_prefix));
        KM_TRY(add_to_file(source, own, km_arena_printf(source->arena, "role-%.*s", KM_SHOW(name)),
                           "What the policies of a role allowed together in Vault. Give it to no token beside others.",
                           subject));
        for (const km_access_note *note = losses.first; note; note = note->next)
            km_notes_add(&source->notes, subject, "%s", note->detail);
        found.translated[0] = own;
        found.translated_count = 1;
    }

    role->n_policies = found.translated_count;
    role->policies = KM_ARENA_NEW(source->arena, const char *, role->n_policies);
    for (size_t i = 0; i < role->n_policies; i++)
        role->policies[i] = found.translated[i]->name;
    return KM_SUCCESS;
}
