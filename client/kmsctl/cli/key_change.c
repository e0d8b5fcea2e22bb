#include "client/kmsctl/cli/key_change.h"

#include "client/kmsctl/cli/output.h"
#include "common/system/process.h"

km_status km_cli_change_key(km_cli *cli, km_method_id method, const void *request, protobuf_c_boolean *omit_versions,
                            void *response) {
    if (km_cli_wants_json(cli))
        return km_cli_call(cli, method, request, response);
    KM_TRY(km_cli_connect(cli));
    return km_rpc_omitting_versions(cli->client, method, request, omit_versions, &cli->arena, response);
}

km_status km_cli_trim_key(km_cli *cli, Pb__TrimKeyRequest request, Pb__TrimKeyResponse **response) {
    KM_TRY(km_cli_connect(cli));
    uint8_t id[KM_ID_BYTES];
    km_random(id, sizeof id);
    // This field and the waiting period came in the same release, so a coordinator that accepts the field also waits.
    request.omit_versions = true;
    km_status status = km_rpc_with_id(cli->client, KM_METHOD_TRIM_KEY, id, &request, &cli->arena, response);
    if (km_rpc_refused_new_field(&status))
        return km_fail(KM_PRECONDITION, "a coordinator of release 1.0.0 answered, and it would destroy the versions "
                                        "with no waiting period; upgrade every coordinator, and then trim");
    if (status.code != KM_OK || !km_cli_wants_json(cli))
        return status;

    // A repeat changes nothing, and lists the versions without needing the grant to describe the key.
    request.omit_versions = false;
    status = km_rpc_with_id(cli->client, KM_METHOD_TRIM_KEY, id, &request, &cli->arena, response);
    if (status.code != KM_OK)
        return km_fail(status.code, "the key was trimmed, but its versions cannot be listed: %.190s", status.message);
    return KM_SUCCESS;
}
