// The warning before a command takes key material out of use.
#pragma once

#include "client/kmsctl/cli/command.h"

// Warns on standard error if a version of the key below that number was used lately. UINT32_MAX means all of them.
// It says nothing if the key cannot be described: the command itself then gives the cause, or needs no such grant.
void km_cli_warn_of_recent_use(km_cli *cli, const char *key, uint32_t below);
