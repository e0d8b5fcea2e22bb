// What the settings of a key must be like.
#pragma once

#include "common/base/span.h"

enum { KM_MAX_LABELS = 32, KM_MAX_LABEL_NAME_BYTES = 63, KM_MAX_LABEL_VALUE_BYTES = 256 };

KM_RESULT km_label_check(const char *name, const char *value);
