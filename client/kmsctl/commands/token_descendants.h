// Revoking a token along with every token that was made with it, directly or through others.
#pragma once

#include "client/kmsctl/cli/command.h"

// Prints the accessors of them all. It can be run again, also when the token itself is already gone.
KM_RESULT km_revoke_with_descendants(km_cli *cli, const char *accessor);
