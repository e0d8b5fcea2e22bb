// kmsctl key reindex.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/reindex.h"
#include "common/formats/json.h"

static void report(km_cli *cli, const km_reindex_result *result) {
    if (!km_cli_wants_json(cli)) {
        km_cli_say("Keys checked: %s. Keys indexed again: %s. Entries of no key removed: %lld.",
                   km_cli_number(cli, result->keys), km_cli_number(cli, result->repaired_keys),
                   (long long)result->stray_entries);
        return;
    }
    KM_AUTO(km_buffer) json = {0};
    km_json_begin_object(&json, NULL);
    km_json_put_uint(&json, "keys", result->keys);
    km_json_put_uint(&json, "repaired_keys", result->repaired_keys);
    km_json_put_uint(&json, "damaged_keys", result->damaged_keys);
    km_json_put_int(&json, "stray_entries", result->stray_entries);
    km_json_end_object(&json);
    km_cli_write_line(km_buffer_span(&json));
}

static KM_RESULT reindex(km_cli *cli) {
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));
    km_reindex_result result;
    KM_TRY(km_reindex(&offline, &result));
    report(cli, &result);
    if (result.damaged_keys > 0)
        return km_fail(KM_DATA_LOSS, "keys that fail authentication were left out: %s; 'kmsctl doctor' names them",
                       km_cli_number(cli, result.damaged_keys));
    return KM_SUCCESS;
}

const km_command km_key_reindex_commands[] = {
    {.name = "key reindex",
     .summary = "Repair the index of attributes from the keys' own records, while the cluster serves.",
     .example = "kmsctl key reindex --root-key root.key",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON,
     .run = reindex},
    {0},
};
