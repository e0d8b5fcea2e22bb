// Calls that change a key and answer with it.
#pragma once

#include "client/kmsctl/cli/command.h"

// As km_cli_call. Only --json shows the key's versions, so without it this sets the request's field `omit_versions`.
KM_RESULT km_cli_change_key(km_cli *cli, km_method_id method, const void *request, protobuf_c_boolean *omit_versions,
                            void *response);
// The same for a trim. It fails on a coordinator of release 1.0.0, which would destroy the versions at once.
KM_RESULT km_cli_trim_key(km_cli *cli, Pb__TrimKeyRequest request, Pb__TrimKeyResponse **response);
