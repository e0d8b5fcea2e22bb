// The options that say where the coordinators are and who calls, for Keymill's own programs.
#pragma once

#include <keymill.h>

#include "common/options/options.h"

extern const km_option km_client_options[];
// It borrows its strings from the options.
km_client_config km_client_options_read(const km_options *options);
