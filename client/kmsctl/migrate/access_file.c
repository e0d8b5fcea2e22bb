#include "client/kmsctl/migrate/access_file.h"

#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/migrate/access/roles.h"
#include "common/base/limits.h"
#include "common/base/name.h"
#include "common/system/file.h"

enum { KEYS_PER_PAGE = 1000 };

// The keys of the other Transit mounts may come to Keymill under their own names.
static KM_RESULT find_other_mounts(km_access_source *source, km_name_list *their_keys) {
    const km_json *mounts = NULL, *listing = NULL;
    KM_TRY(km_vault_read(source->vault, "sys/mounts", source->arena, &mounts));
    KM_JSON_EACH(mount, mounts) {
        const char *path = km_access_mount_name(mount, source->arena);
        if (strcmp(km_access_field(mount, "type"), "transit") != 0 || strcmp(path, km_vault_mount(source->vault)) == 0)
            continue;
        km_name_list_append(&source->other_mounts, source->arena, path);
        KM_TRY(km_vault_list(source->vault, km_arena_printf(source->arena, "%s/keys", path), source->arena, &listing));
        KM_JSON_EACH(key, km_json_get(listing, "keys")) {
            km_name_list_append(their_keys, source->arena, km_access_text(key));
        }
    }
    return KM_SUCCESS;
}

static KM_RESULT list_keys(km_cli *cli, bool deleted, km_name_list *names) {
    Pb__ListKeysRequest request = PB__LIST_KEYS_REQUEST__INIT;
    request.page_size = KEYS_PER_PAGE;
    request.deleted = deleted;
    do {
        KM_AUTO(km_arena) page = {0};
        Pb__ListKeysResponse *response = NULL;
        KM_TRY(km_backoff_rpc(cli->client, KM_METHOD_LIST_KEYS, &request, &page, &response));
        for (size_t i = 0; i < response->n_keys; i++)
            km_name_list_append(names, &cli->arena, km_arena_text(&cli->arena, km_span_of(response->keys[i]->name)));
        request.page_token = km_arena_text(&cli->arena, km_span_of(response->next_page_token));
    } while (*request.page_token);
    return KM_SUCCESS;
}

// A name that is in use is this mount's only if its key moved, or was shown to be the same key.
static void sort_out_keys(const km_name_list *in_use, const km_move_report *keys, size_t key_count, km_arena *arena,
                          km_key_naming *naming) {
    km_name_list moved = {0};
    for (const km_move_report *key = keys; key < keys + key_count; key++) {
        km_name_list_append(&naming->keys, arena, key->name);
        if (!key->failed)
            km_name_list_append(&moved, arena, key->keymill_name);
    }
    km_name_list_sort(&moved);
    for (size_t i = 0; i < in_use->count; i++)
        if (strcmp(km_name_list_seek(&moved, in_use->names[i]), in_use->names[i]) != 0)
            km_name_list_append(&naming->foreign, arena, in_use->names[i]);
    km_name_list_sort(&naming->keys);
    km_name_list_sort(&naming->foreign);
}

// Without --prefix, the files of several mounts must still not overwrite each other's policies and roles.
static const char *name_prefix(const km_access_source *source, const char *key_prefix) {
    const char *mount = km_vault_mount(source->vault);
    if (*key_prefix || source->other_mounts.count == 0 || strcmp(mount, "transit") == 0)
        return key_prefix;
    return km_arena_printf(source->arena, "%s-", mount);
}

// NULL if it grants nothing on any of them.
static const char *first_granted_key(const Pb__Policy *policy, const km_move_report *keys, size_t key_count) {
    for (Pb__Rule *const *rule = policy->rules; rule && rule < policy->rules + policy->n_rules; rule++)
        for (size_t i = 0; i < (*rule)->n_keys; i++)
            for (const km_move_report *key = keys; key < keys + key_count; key++)
                if (!key->failed && km_name_matches(km_span_of((*rule)->keys[i]), km_span_of(key->keymill_name)))
                    return key->keymill_name;
    return NULL;
}

// All but the built-in one. Ends with NULL.
static KM_RESULT read_present_policies(km_cli *cli, const Pb__Policy ***out) {
    const Pb__ListPoliciesRequest list = PB__LIST_POLICIES_REQUEST__INIT;
    Pb__ListPoliciesResponse *present = NULL;
    KM_TRY(km_backoff_call(cli, KM_METHOD_LIST_POLICIES, &list, &present));
    const Pb__Policy **next = *out = KM_ARENA_NEW(&cli->arena, const Pb__Policy *, present->n_names + 1);
    for (size_t i = 0; i < present->n_names; i++) {
        if (strcmp(present->names[i], KM_ADMIN_POLICY) == 0)
            continue;
        Pb__GetPolicyRequest request = PB__GET_POLICY_REQUEST__INIT;
        request.name = present->names[i];
        Pb__GetPolicyResponse *response = NULL;
        KM_TRY(km_backoff_call(cli, KM_METHOD_GET_POLICY, &request, &response));
        *next++ = response->policy;
    }
    return KM_SUCCESS;
}

// A pattern that was safe when an earlier mount moved may cover the keys of this one.
static KM_RESULT note_present_policies(km_cli *cli, km_access_source *source, const km_move_report *keys,
                                       size_t key_count) {
    const Pb__Policy **present = NULL;
    KM_TRY(read_present_policies(cli, &present));
    km_state_sort(&source->state);
    for (; *present; present++) {
        const char *name = (*present)->name, *key = first_granted_key(*present, keys, key_count);
        if (key && !km_state_find(&source->state, KM_STATE_POLICY, "", name))
            km_notes_add(&source->notes, km_arena_printf(source->arena, "Keymill's policy %s", name),
                         KM_WIDER "it is not from this mount, but has grants on its keys, such as '%s'", key);
    }
    return KM_SUCCESS;
}

// A pattern such as "eu-*" for the prefix "eu-west-", or NULL. One that starts with '*' is meant for every mount.
static const char *pattern_around(const Pb__Policy *policy, const char *prefix) {
    for (size_t i = 0; i < policy->n_rules; i++) {
        for (size_t j = 0; j < policy->rules[i]->n_keys; j++) {
            const char *pattern = policy->rules[i]->keys[j];
            size_t len = strcspn(pattern, "*");
            if (len > 0 && len < strlen(prefix) && pattern[len] == '*' && strncmp(pattern, prefix, len) == 0)
                return pattern;
        }
    }
    return NULL;
}

static KM_RESULT refuse_nested_prefix(km_cli *cli, const char *prefix, const char *const *names) {
    // Once keys have moved, a refusal would only keep their new versions out.
    km_name_list in_use = {0};
    KM_TRY(list_keys(cli, false, &in_use));
    km_name_list_sort(&in_use);
    for (; *names; names++) {
        const char *name = km_arena_printf(&cli->arena, "%s%s", prefix, *names);
        if (strcmp(km_name_list_seek(&in_use, name), name) == 0)
            return KM_SUCCESS;
    }

    const Pb__Policy **present = NULL;
    KM_TRY(read_present_policies(cli, &present));
    for (; *present; present++) {
        const char *pattern = pattern_around(*present, prefix);
        if (pattern)
            return km_fail(KM_PRECONDITION,
                           "the policy '%.50s' has grants on '%.50s', which would reach the keys under '%.50s'; choose "
                           "another --prefix, or narrow that policy",
                           (*present)->name, pattern, prefix);
    }
    return KM_SUCCESS;
}

km_status km_access_check_prefix(km_cli *cli, const char *prefix, const char *const *names) {
    km_status status = *prefix ? refuse_nested_prefix(cli, prefix, names) : KM_SUCCESS;
    if (status.code != KM_DENIED)
        return status;
    km_cli_say("Warning: without key.list and policy.read, nothing checks that no policy covers the prefix already.");
    return KM_SUCCESS;
}

static KM_RESULT save(km_access_source *source, const char *path) {
    KM_AUTO(km_buffer) comment = {0};
    KM_AUTO(km_buffer) text = {0};
    km_buffer_printf(&comment, "The policies and roles of Vault's mount '%s'. Review them, then run 'kmsctl apply'.",
                     km_vault_mount(source->vault));
    if (source->notes.first)
        km_buffer_append_text(&comment, "\n\nWhat differs from Vault:");
    for (const km_access_note *note = source->notes.first; note; note = note->next)
        km_buffer_printf(&comment, "\n- %s: %s.", note->subject, note->detail);
    km_state_print(&source->state, km_buffer_text(&comment), &text);
    // Some keep the ids of their AppRoles secret.
    return km_file_write(path, km_buffer_span(&text), 0600, false);
}

km_status km_access_file_write(const km_migration *migration, const km_access_options *options,
                               const km_move_report *keys, size_t key_count, km_access_report *out) {
    km_arena *arena = &migration->cli->arena;
    km_access_source source = {.vault = migration->vault,
                               .vault_namespace = options->vault_namespace,
                               .arena = arena,
                               .chosen_issuers = options->chosen_issuers,
                               .client_ca = options->client_ca,
                               .notes = {.arena = arena}};
    km_name_list in_use = {0};
    if (!options->sole_mount)
        KM_TRY(find_other_mounts(&source, &in_use));
    KM_TRY(list_keys(migration->cli, false, &in_use));
    KM_TRY(list_keys(migration->cli, true, &in_use));
    source.name_prefix = name_prefix(&source, options->prefix);

    km_key_naming naming = {.prefix = options->prefix,
                            .new_name = options->new_name,
                            .only_these_keys = options->only_named_keys,
                            .shared = source.other_mounts.count > 0 && !*options->prefix};
    sort_out_keys(&in_use, keys, key_count, arena, &naming);
    km_source_policies policies;
    KM_TRY(km_policies_bring(&source, &naming, &policies));
    KM_TRY(km_roles_bring(&source, &policies));
    KM_TRY(note_present_policies(migration->cli, &source, keys, key_count));
    if (*options->prefix && source.other_mounts.count > 0)
        km_notes_add(&source.notes, "the prefix",
                     "a glob also covers the keys that come later under '%s'; begin no other mount's prefix with that",
                     options->prefix);
    KM_TRY(save(&source, options->path));

    *out = (km_access_report){.notes = source.notes.first};
    for (size_t i = 0; i < source.state.count; i++)
        out->counts[source.state.items[i].kind]++;
    return KM_SUCCESS;
}
