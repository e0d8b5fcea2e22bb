// The value of one option, checked against its kind. For common/options/options.c.
#pragma once

#include "common/base/span.h"
#include "common/options/options.h"

enum { KM_MAX_OPTION_ITEMS = 4096 };

typedef struct {
    char **items; // Ends with NULL, if there are any. The kinds that are no lists have one item at most.
    size_t count;
    int64_t number; // For a switch, 0 or 1.
} km_option_value;

// A list grows by `text`; any other kind is replaced by it. An error leaves naming the option to the caller.
KM_RESULT km_option_value_add(km_option_value *value, const km_option *option, km_span text);
// Wipes it and leaves it empty.
void km_option_value_free(km_option_value *value);

static inline bool km_option_is_list(const km_option *option) {
    return option->kind == KM_OPTION_LIST || option->kind == KM_OPTION_REPEATED;
}
