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

// A role's patterns meet claims of many kilobytes, and the same party may choose both. So this never goes back in the
// name: each run between two stars is best taken where it first occurs.
bool km_name_matches(km_span pattern, km_span name) {
    size_t start = 0;
    for (; start < pattern.len && pattern.data[start] != '*'; start++)
        if (start == name.len || pattern.data[start] != name.data[start])
            return false;
    if (start == pattern.len)
        return start == name.len;
    pattern = km_span_from(pattern, start + 1);
    name = km_span_from(name, start);

    while (pattern.len > 0 && memchr(pattern.data, '*', pattern.len)) {
        km_span run = km_span_split(&pattern, '*');
        if (run.len == 0)
            continue;
        const uint8_t *found = name.len > 0 ? memmem(name.data, name.len, run.data, run.len) : NULL;
        if (!found)
            return false;
        name = km_span_from(name, (size_t)(found - name.data) + run.len);
    }
    return pattern.len <= name.len && km_span_equal(km_span_from(name, name.len - pattern.len), pattern);
}

bool km_name_matches_any(const char *const *patterns, size_t count, km_span name) {
    for (size_t i = 0; i < count; i++)
        if (km_name_matches(km_span_of(patterns[i]), name))
            return true;
    return false;
}

bool km_names_include(const char *const *names, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return true;
    return false;
}

km_status km_key_missing(km_span name) {
    return km_fail(KM_NOT_FOUND, "no key named '%.*s'; run 'kmsctl key list' to see the names", KM_SHOW(name));
}

km_status km_key_replaced(km_span name) {
    return km_fail(KM_NOT_FOUND, "the key with that id is gone, and another has the name '%.*s' now", KM_SHOW(name));
}
