// The lines of a config file: "name = value", blank lines, and comments that start with #.
#pragma once

#include "common/base/span.h"

typedef struct {
    km_span rest; // Text that has been through km_text_normalize.
    size_t line;  // Of the setting or the error that km_config_next gave last, from 1.
} km_config;

// Takes the next setting; *name is empty at the end. Quotes around a value are dropped, and so is a comment after it,
// which needs a space before its #. An error never quotes the line, which may hold a secret.
KM_RESULT km_config_next(km_config *config, km_span *name, km_span *value);
