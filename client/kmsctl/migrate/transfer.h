// Sends a key's history to the cluster, in as many calls as it takes for each to be small and quick.
#pragma once

#include "client/kmsctl/cli/command.h"

// Makes the key. If this fails part of the way, the key has the older versions, and km_transfer_later_versions goes on.
KM_RESULT km_transfer_key(km_cli *cli, const Pb__ImportKeyRequest *key, km_arena *arena);
// Adds the versions after `latest`, which both sides must have. KM_PRECONDITION if that version differs.
KM_RESULT km_transfer_later_versions(km_cli *cli, const Pb__ImportKeyRequest *key, uint32_t latest);
