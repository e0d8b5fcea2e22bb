// Options that take a point in time. Declare them as KM_OPTION_TEXT.
#pragma once

#include "client/kmsctl/cli/command.h"

// Unix microseconds, from any form that km_moment_parse takes. It leaves *out_us alone if the option was not given.
KM_RESULT km_cli_moment(km_cli *cli, const char *option, int64_t *out_us);
