#include "common/objects/object_name.h"

#include <openssl/rand.h>

#include "common/base/name.h"
#include "common/formats/encoding.h"

enum { RANDOM_BYTES = 16 };

static bool is_scope(km_span scope) {
    return scope.len <= KM_MAX_SCOPE_BYTES && km_name_valid(scope) && !memchr(scope.data, '.', scope.len);
}

km_status km_scope_check(km_span scope) {
    if (!is_scope(scope))
        return km_fail(KM_INVALID, "a scope has 1 to %d letters, digits and '_', with '-' inside", KM_MAX_SCOPE_BYTES);
    return KM_SUCCESS;
}

km_status km_object_name_new(const char *scope, km_arena *arena, const char **out) {
    uint8_t random[RANDOM_BYTES];
    if (RAND_bytes(random, sizeof random) != 1)
        return km_fail_openssl("draw an object's name");
    *out = km_arena_printf(arena, KM_OBJECT_NAME_PREFIX "%s.%s", scope, km_hex_text(KM_SPAN(random), arena));
    return KM_SUCCESS;
}

km_span km_object_name_scope(km_span name) {
    if (!km_span_starts_with(name, KM_OBJECT_NAME_PREFIX))
        return (km_span){0};
    km_span digits = km_span_from(name, strlen(KM_OBJECT_NAME_PREFIX));
    km_span scope = km_span_split(&digits, '.');
    uint8_t random[RANDOM_BYTES];
    return is_scope(scope) && digits.len == 2 * sizeof random && km_hex_parse(digits, random) ? scope : (km_span){0};
}
