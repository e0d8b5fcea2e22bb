// Labels from the command line.
#pragma once

#include "client/kmsctl/cli/command.h"

#define KM_LABEL_OPTION(text) \
    { "label", KM_OPTION_REPEATED, "NAME=VALUE", .help = (text) }

// Turns NAME=VALUE words, which end with NULL, into the map field of that name in a request.
KM_RESULT km_labels_set(km_cli *cli, const char *const *words, void *request, const char *field);
