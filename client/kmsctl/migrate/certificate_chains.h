// Copies the certificate chains of a key's versions.
#pragma once

#include "client/kmsctl/cli/command.h"
#include "client/kmsctl/migrate/source_key.h"

// It never replaces a chain. `existing` is Keymill's key from before this run, or NULL.
KM_RESULT km_move_certificate_chains(km_cli *cli, const km_source_key *key, const Pb__Key *existing);
