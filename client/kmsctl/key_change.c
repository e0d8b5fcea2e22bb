#include "client/kmsctl/key_change.h"

#include "client/kmsctl/output.h"

km_status km_cli_change_key(km_cli *cli, km_method_id method, const void *request, protobuf_c_boolean *omit_versions,
                            void *response) {
    if (km_cli_wants_json(cli))
        return km_cli_call(cli, method, request, response);
    KM_TRY(km_cli_connect(cli));
    return km_rpc_omitting_versions(cli->client, method, request, omit_versions, &cli->arena, response);
}
