// kmsctl cluster-keys: the row-MAC, audit, backup and import keys.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/cluster_key_rotation.h"
#include "common/formats/json.h"

static void report(km_cli *cli, const km_cluster_key_rotation *result) {
    if (!km_cli_wants_json(cli)) {
        km_cli_say("The cluster's keys are now of generation %u. They authenticate %s rows, and the audit log from "
                   "record %lld on.",
                   result->generation, km_cli_number(cli, result->rows), (long long)result->first_audit_sequence);
        km_cli_say("Rows that were forged before now pass for genuine: review them as docs/break-ins.md says. Then "
                   "back up.");
        return;
    }
    KM_AUTO(km_buffer) json = {0};
    km_json_begin_object(&json, NULL);
    km_json_put_uint(&json, "generation", result->generation);
    km_json_put_uint(&json, "rows", result->rows);
    km_json_put_uint(&json, "refused_rows", result->refused);
    km_json_put_int(&json, "first_audit_sequence", result->first_audit_sequence);
    km_json_end_object(&json);
    km_cli_write_line(km_buffer_span(&json));
}

static KM_RESULT rotate(km_cli *cli) {
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));
    KM_TRY(km_cli_confirm(cli, "This replaces the row-MAC, audit, backup and import keys. If a root key was stolen, "
                               "retire it and run 'kmsctl root-key rewrap' first."));
    km_cluster_key_rotation result;
    KM_TRY(km_rotate_cluster_keys(&offline, &result));
    report(cli, &result);
    if (result.refused > 0)
        return km_fail(KM_DATA_LOSS,
                       "the keys were replaced, but rows that failed authentication stay refused: %s; 'kmsctl doctor' "
                       "says how to mend them",
                       km_cli_number(cli, result.refused));
    return KM_SUCCESS;
}

const km_command km_cluster_keys_commands[] = {
    {.name = "cluster-keys rotate",
     .summary = "Replace the row-MAC, audit, backup and import keys while the cluster serves.",
     .example = "kmsctl cluster-keys rotate --root-key root.key --yes",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON | KM_CLI_CONFIRMS,
     .run = rotate},
    {0},
};
