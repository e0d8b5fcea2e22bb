#include "common/base/span.h"

#include <ctype.h>

km_status km_span_take(km_span *in, size_t len, const char *what, km_span *out) {
    if (len > in->len)
        return km_fail(KM_INVALID, "input ends inside the %s; check that it was copied whole", what);
    *out = (km_span){in->data, len};
    *in = km_span_from(*in, len);
    return KM_SUCCESS;
}

km_status km_span_take_u32(km_span *in, const char *what, uint32_t *out) {
    km_span bytes = {0};
    KM_TRY(km_span_take(in, 4, what, &bytes));
    *out = (uint32_t)bytes.data[0] << 24 | (uint32_t)bytes.data[1] << 16 | (uint32_t)bytes.data[2] << 8 | bytes.data[3];
    return KM_SUCCESS;
}

km_span km_span_split(km_span *in, char separator) {
    const uint8_t *found = in->len ? memchr(in->data, separator, in->len) : NULL;
    km_span head = {in->data, found ? (size_t)(found - in->data) : in->len};
    *in = found ? km_span_from(*in, head.len + 1) : (km_span){0};
    return head;
}

km_span km_span_trim(km_span text) {
    while (text.len > 0 && isspace(text.data[0]))
        text = km_span_from(text, 1);
    while (text.len > 0 && isspace(text.data[text.len - 1]))
        text.len--;
    return text;
}

bool km_span_to_u64(km_span digits, uint64_t *out) {
    if (digits.len == 0)
        return false;
    uint64_t value = 0;
    for (size_t i = 0; i < digits.len; i++)
        if (!isdigit(digits.data[i]) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, digits.data[i] - '0', &value))
            return false;
    *out = value;
    return true;
}

bool km_span_to_text(km_span text, char *out, size_t size) {
    out[0] = '\0';
    if (text.len == 0)
        return true;
    if (text.len >= size || memchr(text.data, '\0', text.len))
        return false;
    memcpy(out, text.data, text.len);
    out[text.len] = '\0';
    return true;
}
