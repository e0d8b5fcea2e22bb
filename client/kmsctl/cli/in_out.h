// The options --in and --out of a command that turns one stream into another.
#pragma once

#include "client/kmsctl/cli/command.h"
#include "client/kmsctl/cli/stream.h"

// Opens both, and asks before a file is replaced. They may name the same file, even through a symbolic link.
KM_RESULT km_cli_open_in_and_out(km_cli *cli, km_input *input, km_output *output);
