// The names of keys, namespaces, policies and roles, and patterns over them.
#pragma once

#include "common/base/span.h"

// Letters, digits and '_', with '-' and '.' inside, up to KM_MAX_NAME_BYTES.
bool km_name_valid(km_span name);
// The same as a status. `what` is "key", "policy" and so on.
KM_RESULT km_name_check(km_span name, const char *what);
// In a pattern '*' stands for any run of characters, and all else for itself.
bool km_name_matches(km_span pattern, km_span name);
bool km_name_matches_any(const char *const *patterns, size_t count, km_span name);
// Whether the list has exactly that name.
bool km_names_include(const char *const *names, size_t count, const char *name);
// The refusal for a name that no key has.
KM_RESULT km_key_missing(km_span name);
// The refusal for a name whose key has another id than the call expects.
KM_RESULT km_key_replaced(km_span name);
