// strtod would round a number of more than 53 bits, so this works on the digits.
#include "common/formats/json_number.h"

#include "common/base/search.h"

static km_span take_digits(km_span *in) {
    km_span digits = {in->data, 0};
    while (digits.len < in->len && in->data[digits.len] >= '0' && in->data[digits.len] <= '9')
        digits.len++;
    *in = km_span_from(*in, digits.len);
    return digits;
}

// An exponent that is longer than any text has the same effect as a larger one.
static bool take_exponent(km_span *in, int64_t *out) {
    if (!km_span_skip(in, "e") && !km_span_skip(in, "E"))
        return true;
    bool negative = !km_span_skip(in, "+") && km_span_skip(in, "-");
    km_span digits = take_digits(in);
    uint64_t magnitude = 0;
    if (!km_span_to_u64(digits, &magnitude) || magnitude > INT32_MAX)
        magnitude = INT32_MAX;
    *out = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return digits.len > 0;
}

static bool append_digit(uint64_t *value, unsigned digit) {
    return !__builtin_mul_overflow(*value, 10, value) && !__builtin_add_overflow(*value, digit, value);
}

// *places is how many more digits stand before the decimal point. Those after it must be zeros.
static bool append_digits(km_span digits, int64_t *places, uint64_t *value) {
    for (size_t i = 0; i < digits.len; i++, (*places)--) {
        unsigned digit = digits.data[i] - '0';
        if (*places > 0 ? !append_digit(value, digit) : digit != 0)
            return false;
    }
    return true;
}

bool km_json_number_to_u64(km_span text, uint64_t *out) {
    km_span whole = take_digits(&text);
    bool has_point = km_span_skip(&text, ".");
    km_span fraction = take_digits(&text);
    int64_t exponent = 0;
    if (whole.len == 0 || (has_point && fraction.len == 0) || !take_exponent(&text, &exponent) || text.len > 0)
        return false;

    uint64_t value = 0;
    int64_t places = (int64_t)whole.len + exponent;
    if (!append_digits(whole, &places, &value) || !append_digits(fraction, &places, &value))
        return false;
    for (; places > 0 && value != 0; places--)
        if (!append_digit(&value, 0))
            return false;
    *out = value;
    return true;
}
