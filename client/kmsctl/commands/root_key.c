// kmsctl root-key: which root keys open the cluster. A recovery key is one that no worker has.
#include <strings.h>
#include <unistd.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/rewrap.h"
#include "client/kmsctl/offline/root_keys/given.h"
#include "client/kmsctl/offline/root_keys/share_files.h"
#include "common/formats/json.h"
#include "store/applied_revisions.h"
#include "store/presence.h"
#include "store/revoked_certificates.h"

// `shares` may be NULL.
static void report(km_cli *cli, const char *id, const km_share_files *shares, const char *sentence) {
    if (!km_cli_wants_json(cli)) {
        km_cli_say("%s", sentence);
        if (shares)
            km_cli_say("Any %u of the %u shares %s to %s give the key, which was checked. Hand each to its holder, "
                       "and keep fewer than %u in any one place.",
                       shares->threshold, shares->count, shares->paths[0], shares->paths[shares->count - 1],
                       shares->threshold);
        return;
    }
    KM_AUTO(km_buffer) json = {0};
    km_json_begin_object(&json, NULL);
    km_json_put_text(&json, "id", id);
    if (shares) {
        km_json_put_uint(&json, "threshold", shares->threshold);
        km_json_begin_array(&json, "shares");
        for (unsigned i = 0; i < shares->count; i++)
            km_json_put_text(&json, NULL, shares->paths[i]);
        km_json_end_array(&json);
    }
    km_json_end_object(&json);
    km_cli_write_line(km_buffer_span(&json));
}

// How the running workers use one root key. Workers whose certificates are revoked do not count.
typedef struct {
    uint64_t holders;
    const Pb__WorkerStatus *dependent; // One that holds it and no other root key of the cluster, or NULL.
} root_key_use;

static bool worker_holds(const Pb__WorkerStatus *worker, const char *id) {
    for (size_t i = 0; i < worker->n_root_key_ids; i++)
        if (strcmp(worker->root_key_ids[i], id) == 0)
            return true;
    return false;
}

static size_t count_held(km_cli *cli, const Pb__WorkerStatus *worker, const km_root_key_record *roots, size_t count) {
    size_t held = 0;
    for (size_t i = 0; i < count; i++)
        if (worker_holds(worker, km_cli_hex(cli, KM_SPAN(roots[i].id))))
            held++;
    return held;
}

static KM_RESULT find_use(km_cli *cli, km_store *store, const km_root_key_record *roots, size_t count, size_t which,
                          root_key_use *out) {
    Pb__GetClusterStatusResponse **views;
    size_t view_count;
    KM_TRY(km_store_list_views(store, &cli->arena, &views, &view_count));
    const char **revoked;
    size_t revoked_count;
    KM_TRY(km_store_list_revoked_fingerprints(store, &cli->arena, &revoked, &revoked_count));

    *out = (root_key_use){0};
    for (size_t view = 0; view < view_count; view++) {
        uint64_t holders = 0;
        for (size_t i = 0; i < views[view]->n_workers; i++) {
            const Pb__WorkerStatus *worker = views[view]->workers[i];
            if (km_fingerprints_include(revoked, revoked_count, worker->certificate_fingerprint))
                continue;
            if (!worker_holds(worker, km_cli_hex(cli, KM_SPAN(roots[which].id))))
                continue;
            holders++;
            if (count_held(cli, worker, roots, count) == 1)
                out->dependent = worker;
        }
        out->holders = KM_MAX(out->holders, holders); // Every coordinator has the same workers.
    }
    return KM_SUCCESS;
}

static KM_RESULT list(km_cli *cli) {
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open_roots(&offline, km_options_list(cli->options, "root-key")));
    KM_TRY(km_offline_connect_as_is(&offline, km_options_text(cli->options, "database-url")));
    km_root_key_record *roots;
    size_t count;
    KM_TRY(km_store_list_root_keys(offline.store, &cli->arena, &roots, &count));

    KM_AUTO(km_table) table = {0};
    KM_AUTO(km_buffer) json = {0};
    km_table_row(&table, "ID", "KIND", "ADDED", "WORKERS", "GIVEN");
    km_json_begin_object(&json, NULL);
    km_json_begin_array(&json, "root_keys");
    for (size_t i = 0; i < count; i++) {
        root_key_use use;
        KM_TRY(find_use(cli, offline.store, roots, count, i, &use));
        bool given = km_offline_find_root(&offline, KM_SPAN(roots[i].id));
        km_table_row(&table, km_cli_hex(cli, KM_SPAN(roots[i].id)), roots[i].kind,
                     km_cli_time(cli, roots[i].create_time), km_cli_number(cli, use.holders), km_cli_yes_no(given));
        km_json_begin_object(&json, NULL);
        km_json_put_hex(&json, "id", KM_SPAN(roots[i].id));
        km_json_put_text(&json, "kind", roots[i].kind);
        km_json_put_int(&json, "create_time", roots[i].create_time);
        km_json_put_uint(&json, "workers", use.holders);
        km_json_put_bool(&json, "given", given);
        km_json_end_object(&json);
    }
    km_json_end_array(&json);
    km_json_end_object(&json);
    if (km_cli_wants_json(cli))
        km_cli_write_line(km_buffer_span(&json));
    else
        km_table_print(&table);
    return KM_SUCCESS;
}

// The change may have mended or removed the damaged rows.
static KM_RESULT recheck_damage(km_cli *cli, km_offline *offline) {
    if (offline->damaged_row_count > 0)
        KM_TRY(km_offline_reload(offline));
    km_offline_note_damage(cli, offline);
    return KM_SUCCESS;
}

// clang-format off
#define SHARE_OPTIONS(needed) \
    {"shares", KM_OPTION_NUMBER, "N", .help = "Write the key as N shares, to NAME.share-1 and so on.", \
     .min = KM_MIN_SHARE_THRESHOLD, .max = KM_MAX_SHARES, .required = (needed)}, \
    {"threshold", KM_OPTION_NUMBER, "K", .help = "How many of the shares it takes to give the key.", \
     .min = KM_MIN_SHARE_THRESHOLD, .max = KM_MAX_SHARES, .required = (needed)}
// clang-format on

static KM_RESULT plan_shares(km_cli *cli, const char *prefix, km_share_files *out) {
    if (!km_cli_given(cli, "shares") || !km_cli_given(cli, "threshold"))
        return km_cli_misuse(cli, "--shares and --threshold go together");
    unsigned count = (unsigned)km_options_number(cli->options, "shares");
    unsigned threshold = (unsigned)km_options_number(cli->options, "threshold");
    if (threshold > count)
        return km_cli_misuse(cli, "--threshold cannot be more than --shares");
    // A key that was pasted in place of a path must not become the name of a file.
    if (km_root_key_is_in_token(prefix) || strcasestr(prefix, KM_ROOT_KEY_MAGIC ":") ||
        strcasestr(prefix, KM_SHARE_MAGIC ":"))
        return km_cli_misuse(cli, "shares are files, and need a path for their name");
    *out = km_share_files_plan(prefix, threshold, count, &cli->arena);
    return KM_SUCCESS;
}

static const km_option split_options[] = {
    SHARE_OPTIONS(true),
    {"out", KM_OPTION_TEXT, "NAME", .help = "What the shares' names begin with, if not the key's own path."},
    {0},
};

static KM_RESULT split(km_cli *cli) {
    KM_AUTO_PTR(km_root_key) root = NULL;
    KM_TRY(km_given_root_key_open(km_options_operands(cli->options), &root));
    bool from_shares = km_cli_operand(cli, 1), has_name = km_cli_given(cli, "out");
    if (!has_name && (from_shares || strcmp(km_cli_operand(cli, 0), "-") == 0))
        return km_cli_misuse(cli, "give the new shares a name with --out");

    km_share_files shares;
    KM_TRY(plan_shares(cli, has_name ? km_options_text(cli->options, "out") : km_cli_operand(cli, 0), &shares));
    KM_TRY(km_share_files_write(&shares, root));
    const char *id = km_cli_hex(cli, km_root_key_id(root));
    report(cli, id, &shares,
           km_arena_printf(&cli->arena, "Split the key %s. %s", id,
                           from_shares ? "Its earlier shares still give it too."
                                       : "Its own file is unchanged, and still opens the cluster alone."));
    return KM_SUCCESS;
}

static const km_option add_options[] = {
    {"recovery", KM_OPTION_SWITCH, .help = "It is to be kept offline, for when the others are lost."},
    SHARE_OPTIONS(false),
    {"force", KM_OPTION_SWITCH, .help = "Even if no given root key opens one of the older wrapping keys."},
    {0},
};

// A root key that lacks a wrapping key would seem to work until the day that it is the only one left.
static KM_RESULT seal_all(km_cli *cli, km_offline *offline, km_root_key *root, bool *partial) {
    for (size_t i = 0; i < offline->cluster.wrapping_key_count; i++) {
        km_span id = km_pb_span(offline->cluster.wrapping_keys[i]->id);
        if (km_keyring_has(offline->keyring, id))
            KM_TRY(km_offline_put_sealed(offline, id, root));
        else if (km_cli_given(cli, "force"))
            *partial = true;
        else
            return km_fail(KM_PRECONDITION,
                           "no given root key opens the wrapping key %.32s; give another --root-key as well, or "
                           "--force if it is lost under all of them",
                           km_cli_hex(cli, id));
    }
    return KM_SUCCESS;
}

// The key is on disk before anything is sealed under it, and a run that was interrupted finds it there.
static KM_RESULT open_or_create(km_cli *cli, const km_share_files *shares, km_root_key **out) {
    if (shares)
        return km_share_files_open_or_create(shares, out);
    km_status status = km_given_root_key_open(km_options_operands(cli->options), out);
    if (status.code == KM_NOT_FOUND && !km_cli_operand(cli, 1))
        return km_root_key_create(km_cli_operand(cli, 0), out);
    return status;
}

static KM_RESULT plan_new_shares(km_cli *cli, km_share_files *out) {
    if (km_cli_operand(cli, 1))
        return km_cli_misuse(cli, "with --shares, give one name for the new shares");
    KM_TRY(plan_shares(cli, km_cli_operand(cli, 0), out));
    if (access(km_cli_operand(cli, 0), F_OK) == 0)
        return km_fail(KM_EXISTS,
                       "%.100s exists already; --shares makes a new key, and 'kmsctl root-key split' "
                       "splits one that you have",
                       km_cli_operand(cli, 0));
    return KM_SUCCESS;
}

static KM_RESULT add(km_cli *cli) {
    km_share_files planned;
    const km_share_files *shares = km_cli_given(cli, "shares") || km_cli_given(cli, "threshold") ? &planned : NULL;
    if (shares)
        KM_TRY(plan_new_shares(cli, &planned));
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));
    KM_AUTO_PTR(km_root_key) root = NULL;
    KM_TRY(open_or_create(cli, shares, &root));
    // No worker takes shares, so a key that exists only as shares is a recovery key.
    bool recovery = km_cli_given(cli, "recovery") || shares || km_cli_operand(cli, 1);
    const char *kind = km_root_key_kind(root), *id = km_cli_hex(cli, km_root_key_id(root));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(offline.store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_offline_reload(&offline));
    KM_TRY(km_store_put_root_key(offline.store, km_root_key_id(root).data, recovery ? "recovery" : kind));
    bool partial = false;
    KM_TRY(seal_all(cli, &offline, root, &partial));
    KM_TRY(km_offline_audit(&offline, "root-key.add", id, recovery ? "recovery" : kind));
    KM_TRY(km_transaction_commit(&change));
    km_store_await_coordinators(offline.store);

    report(cli, id, shares,
           km_arena_printf(&cli->arena, "Added the %s key %s. %s It opens only backups made from now on.",
                           recovery ? "recovery" : "root", id,
                           recovery ? "Keep it offline." : "Workers may now start with it."));
    KM_TRY(recheck_damage(cli, &offline));
    if (partial)
        return km_fail(KM_DATA_LOSS, "it lacks a wrapping key, so it does not open the versions under that one; "
                                     "'kmsctl doctor' with it lists them");
    return KM_SUCCESS;
}

// One of the keys that were given must stay, and open everything by itself.
static KM_RESULT check_another_opens(const km_offline *offline, km_span retired) {
    for (size_t i = 0; i < offline->root_count; i++) {
        km_span id = km_root_key_id(offline->roots[i]);
        if (!km_span_equal(id, retired) && km_offline_opens_with(offline, id))
            return KM_SUCCESS;
    }
    return km_fail(KM_PRECONDITION, "show that the cluster stays open: give a root key that is not being retired, and "
                                    "has a sound row for every wrapping key");
}

static KM_RESULT check_no_worker_depends(km_cli *cli, km_store *store, const km_root_key_record *roots, size_t count,
                                         size_t which) {
    root_key_use use;
    KM_TRY(find_use(cli, store, roots, count, which, &use));
    const Pb__WorkerStatus *worker = use.dependent;
    if (!worker)
        return KM_SUCCESS;
    km_cli_say("A worker that you trust needs the new root key first, or it stops serving.");
    km_cli_say("Never give the new root key to a worker, or a host, that you suspect.");
    if (worker->certificate_fingerprint[0])
        km_cli_say("Shut it out instead: kmsctl cluster revoke-certificate %.64s", worker->certificate_fingerprint);
    return km_fail(
        KM_PRECONDITION,
        "the worker %.32s on %.64s (%.56s) has no other root key; --force retires the key anyway, and drops the worker",
        worker->id, worker->node, worker->address[0] ? worker->address : "address unknown");
}

static const km_option retire_options[] = {
    {"force", KM_OPTION_SWITCH, .help = "Even if a running worker has no other root key."},
    {0},
};

static KM_RESULT retire(km_cli *cli) {
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));
    KM_TRY(km_cli_confirm(cli, "After this the root key %.32s no longer opens the cluster.", km_cli_operand(cli, 0)));
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(offline.store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_offline_reload(&offline));
    km_root_key_record *roots;
    size_t count, which = 0;
    KM_TRY(km_store_list_root_keys(offline.store, &cli->arena, &roots, &count));
    while (which < count && strcasecmp(km_cli_hex(cli, KM_SPAN(roots[which].id)), km_cli_operand(cli, 0)) != 0)
        which++;
    if (which == count)
        return km_fail(KM_NOT_FOUND, "no root key has that id; run 'kmsctl root-key list' to see the ids");

    KM_TRY(check_another_opens(&offline, KM_SPAN(roots[which].id)));
    // With --force nothing that a worker says of itself is read, so no worker can stand in the way.
    if (!km_cli_given(cli, "force"))
        KM_TRY(check_no_worker_depends(cli, offline.store, roots, count, which));

    const char *id = km_cli_hex(cli, KM_SPAN(roots[which].id));
    KM_TRY(km_store_delete_root_key(offline.store, roots[which].id));
    KM_TRY(km_offline_audit(&offline, "root-key.retire", id, roots[which].kind));
    KM_TRY(km_transaction_commit(&change));
    km_store_await_coordinators(offline.store);

    report(cli, id, NULL,
           "Retired. With an older backup it still opens today's wrapping key: run 'kmsctl root-key rewrap'.");
    if (!km_cli_wants_json(cli))
        km_cli_say("A worker that claims another root key stays joined. If you suspect one, shut it out with 'kmsctl "
                   "cluster revoke-certificate'.");
    return recheck_damage(cli, &offline);
}

static KM_RESULT rewrap(km_cli *cli) {
    KM_AUTO(km_offline) offline = {0};
    km_rewrap_result result;
    KM_TRY(km_offline_open(cli, &offline));
    KM_TRY(km_rewrap_all(&offline, &result));
    if (km_cli_wants_json(cli))
        km_cli_write_line(km_span_of(
            km_arena_printf(&cli->arena, "{\"versions\":%s,\"old_wrapping_keys\":%s,\"damaged\":%s}",
                            km_cli_number(cli, result.versions), km_cli_number(cli, (uint64_t)result.old_wrapping_keys),
                            km_cli_number(cli, result.damaged))));
    else
        km_cli_say("Moved %s versions under a new wrapping key. %s", km_cli_number(cli, result.versions),
                   result.old_wrapping_keys ? "An older one is still in use; run this again later."
                                            : "The older ones are gone.");
    KM_TRY(recheck_damage(cli, &offline));
    if (result.damaged > 0)
        return km_fail(KM_DATA_LOSS,
                       "damaged, and not moved: %s; mend that as docs/backups.md says, then run this again",
                       km_cli_number(cli, result.damaged));
    return KM_SUCCESS;
}

const km_command km_root_key_commands[] = {
    {.name = "root-key list",
     .summary = "List the root keys, and how many workers hold each.",
     .example = "kmsctl root-key list",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON,
     .run = list},
    {.name = "root-key add",
     .summary = "Let one more root key, or a recovery key, open the cluster. It is made if need be.",
     .operands = "NEW-KEY | SHARE...",
     .min_operands = 1,
     .max_operands = KM_MAX_SHARES,
     .example = "kmsctl root-key add recovery.key --recovery --root-key root.key",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON,
     .options = add_options,
     .run = add},
    {.name = "root-key split",
     .summary = "Split a recovery key into shares, K of N. It needs no database.",
     .operands = "KEY | SHARE...",
     .min_operands = 1,
     .max_operands = KM_MAX_SHARES,
     .example = "kmsctl root-key split recovery.key --shares 5 --threshold 3",
     .traits = KM_CLI_JSON,
     .options = split_options,
     .run = split},
    {.name = "root-key retire",
     .summary = "Stop a root key from opening the cluster.",
     .operands = "ID",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl root-key retire 9b1f6c0e4d7a48e2b3c5d6e7f8091a2b --root-key new.key",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON | KM_CLI_CONFIRMS,
     .options = retire_options,
     .run = retire},
    {.name = "root-key rewrap",
     .summary = "Move every key under a new wrapping key. It needs all the root keys.",
     .example = "kmsctl root-key rewrap --root-key new.key --root-key recovery.key",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON,
     .run = rewrap},
    {0},
};
