// kmsctl backup and restore.
#include "client/kmsctl/offline/backup/backup.h"

#include <unistd.h>

#include "client/kmsctl/cli/output.h"
#include "common/formats/json.h"

static const char *counts_text(km_cli *cli, const km_backup_counts *counts) {
    return km_arena_printf(&cli->arena, "%s keys with %s versions, %s policies, %s roles, %s tokens, %s audit records",
                           km_cli_number(cli, counts->keys), km_cli_number(cli, counts->versions),
                           km_cli_number(cli, counts->policies), km_cli_number(cli, counts->roles),
                           km_cli_number(cli, counts->tokens), km_cli_number(cli, counts->audit_records));
}

// `header` and `restored` may be NULL.
static void print_json(const km_offline *offline, const km_backup_counts *counts, const Pb__BackupHeader *header,
                       const km_restore_result *restored) {
    KM_AUTO(km_buffer) json = {0};
    km_json_begin_object(&json, NULL);
    km_json_put_hex(&json, "cluster_id", KM_SPAN(offline->cluster.id));
    km_json_put_uint(&json, "keys", counts->keys);
    km_json_put_uint(&json, "versions", counts->versions);
    km_json_put_uint(&json, "policies", counts->policies);
    km_json_put_uint(&json, "roles", counts->roles);
    km_json_put_uint(&json, "tokens", counts->tokens);
    km_json_put_uint(&json, "audit_records", counts->audit_records);
    if (header)
        km_json_put_int(&json, "create_time", header->create_time);
    if (restored) {
        km_json_put_bool(&json, "whole_cluster", restored->whole_cluster);
        km_json_put_uint(&json, "keys_written", restored->keys_written);
        km_json_put_uint(&json, "versions_written", restored->versions_written);
    }
    km_json_end_object(&json);
    km_cli_write_line(km_buffer_span(&json));
}

static const km_option backup_options[] = {
    {"out", KM_OPTION_TEXT, "FILE", .help = "It appears only when it is whole. - is standard output.",
     .required = true},
    {0},
};

static KM_RESULT back_up(km_cli *cli) {
    const char *path = km_options_text(cli->options, "out");
    if (strcmp(path, "-") == 0 && (km_cli_wants_json(cli) || isatty(STDOUT_FILENO)))
        return km_cli_misuse(cli, "with --out -, standard output must be a pipe or a file, and carries no JSON");
    bool replace = km_output_exists(path);
    if (replace)
        KM_TRY(km_cli_confirm(cli, "This replaces %s.", path));
    KM_AUTO(km_offline) database = {0};
    KM_TRY(km_offline_open(cli, &database));
    KM_AUTO(km_output) output = {0};
    km_backup_counts counts = {0};
    KM_TRY(km_output_open(path, replace, &output));
    KM_TRY(km_backup_write(&database, &output, &counts));
    KM_TRY(km_output_commit(&output));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(database.store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_offline_audit(&database, "cluster.backup", output.name, counts_text(cli, &counts)));
    KM_TRY(km_transaction_commit(&change));
    if (km_cli_wants_json(cli))
        print_json(&database, &counts, NULL, NULL);
    else
        km_cli_say("Backed up %s.", counts_text(cli, &counts));
    return KM_SUCCESS;
}

#define IN_OPTION \
    { "in", KM_OPTION_TEXT, "FILE", .help = "The backup. - is standard input.", .required = true }

static KM_RESULT open_backup(km_cli *cli, km_backup *backup) {
    const char *const *root_keys = km_options_list(cli->options, "root-key");
    if (!root_keys[0])
        return km_cli_misuse(cli, "--root-key is required: give a root key or the recovery key");
    KM_TRY(km_backup_open(km_options_text(cli->options, "in"), root_keys, backup));
    km_offline_note_damage(cli, &backup->offline);
    return KM_SUCCESS;
}

static const km_option verify_options[] = {
    IN_OPTION,
    {"root-key", KM_OPTION_REPEATED, "KEY", .help = "A root key, the recovery key, or one of its shares.",
     .from_environment = true},
    {0},
};

static KM_RESULT verify(km_cli *cli) {
    KM_AUTO(km_backup) backup = {0};
    km_backup_counts counts = {0};
    KM_TRY(open_backup(cli, &backup));
    KM_TRY(km_backup_read(&backup, NULL, NULL, &counts));
    if (km_cli_wants_json(cli))
        print_json(&backup.offline, &counts, backup.header, NULL);
    else
        km_cli_say("The backup of cluster %s from %s is whole, and every version unwraps: %s.",
                   km_cli_hex(cli, km_pb_span(backup.header->cluster_id)), km_cli_time(cli, backup.header->create_time),
                   counts_text(cli, &counts));
    return KM_SUCCESS;
}

static const km_option restore_options[] = {
    IN_OPTION,
    {"encryption-margin", KM_OPTION_NUMBER, "N", "268435456",
     "At least the encryptions that any one version has made since the backup.", .max = KM_NONCE_LIMIT},
    {"version-margin", KM_OPTION_NUMBER, "N", "1000", "At least the rotations of any one key since the backup.",
     .max = 1000000},
    {0},
};

static KM_RESULT restore(km_cli *cli) {
    KM_AUTO(km_backup) backup = {0};
    KM_TRY(open_backup(cli, &backup));
    KM_AUTO(km_offline) database = {0};
    // The keys are not read again, since they may have come through pipes.
    for (; database.root_count < backup.offline.root_count; database.root_count++)
        database.roots[database.root_count] = km_root_key_retain(backup.offline.roots[database.root_count]);
    KM_TRY(km_offline_connect(&database, km_options_text(cli->options, "database-url")));

    km_restore_margins margins = {.encryptions = (uint64_t)km_options_number(cli->options, "encryption-margin"),
                                  .versions = (uint32_t)km_options_number(cli->options, "version-margin")};
    km_restore_result result;
    KM_TRY(km_restore(&backup, &database, margins, &result));
    if (!result.whole_cluster) // The backup's wrapping keys were not copied.
        km_offline_note_damage(cli, &database);

    const char *made = km_cli_time(cli, backup.header->create_time);
    if (km_cli_wants_json(cli))
        print_json(&backup.offline, &result.read, backup.header, &result);
    else if (result.whole_cluster)
        km_cli_say("Restored the cluster as of %s: %s. Whatever was revoked, disabled or deleted since then is back.",
                   made, counts_text(cli, &result.read));
    else
        km_cli_say("The database holds this cluster, so it got only what it lacked: %s versions, in %s keys.",
                   km_cli_number(cli, result.versions_written), km_cli_number(cli, result.keys_written));
    return KM_SUCCESS;
}

const km_command km_backup_commands[] = {
    {.name = "backup",
     .summary = "Write one authenticated file with the whole cluster, keys still wrapped.",
     .example = "kmsctl backup --root-key root.key --out keymill-monday.zst",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON | KM_CLI_CONFIRMS,
     .options = backup_options,
     .run = back_up},
    {.name = "backup verify",
     .summary = "Check a backup, without a database.",
     .example = "kmsctl backup verify --root-key recovery.key --in keymill-monday.zst",
     .traits = KM_CLI_JSON,
     .options = verify_options,
     .run = verify},
    {.name = "restore",
     .summary = "Fill an empty database from a backup, or add the keys that a cluster lacks.",
     .example = "kmsctl restore --root-key root.key --in keymill-monday.zst",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON,
     .options = restore_options,
     .run = restore},
    {0},
};
