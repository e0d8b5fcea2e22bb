#include "common/base/name.h"

#include "common/base/limits.h"

static bool is_word_character(uint8_t c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

bool km_name_valid(km_span name) {
    if (name.len == 0 || name.len > KM_MAX_NAME_BYTES)
        return false;
    for (size_t i = 0; i < name.len; i++) {
        bool inside = i > 0 && i + 1 < name.len;
        if (!is_word_character(name.data[i]) && !(inside && (name.data[i] == '-' || name.data[i] == '.')))
            return false;
    }
    return true;
}

km_status km_name_check(km_span name, const char *what) {
    if (km_name_valid(name))
        return KM_SUCCESS;
    if (name.len == 0)
        return km_fail(KM_INVALID, "the %s name is missing", what);
    // The name is not repeated: it may be a secret that was pasted in the wrong place.
    return km_fail(KM_INVALID,
                   "the %s name is not valid: use up to %d letters, digits and '_', with '-' and '.' inside", what,
                   KM_MAX_NAME_BYTES);
}

bool km_name_matches(km_span pattern, km_span name) {
    // Only the last '*' is ever retried, so the time is at most the product of the lengths.
    size_t p = 0, n = 0, after_star = 0, star_match = 0;
    while (n < name.len) {
        if (p < pattern.len && pattern.data[p] == '*') {
            p++;
            after_star = p;
            star_match = n;
        } else if (p < pattern.len && pattern.data[p] == name.data[n]) {
            p++;
            n++;
        } else if (after_star > 0) {
            // Lets the last '*' match one more character, and tries again from there.
            star_match++;
            n = star_match;
            p = after_star;
        } else {
            return false;
        }
    }

    while (p < pattern.len && pattern.data[p] == '*')
        p++;
    return p == pattern.len;
}

km_status km_key_missing(km_span name) {
    return km_fail(KM_NOT_FOUND, "no key named '%.*s'; run 'kmsctl key list' to see the names", KM_SHOW(name));
}
