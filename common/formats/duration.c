#include "common/formats/duration.h"

#include <ctype.h>
#include <inttypes.h>

enum { MAX_FRACTION_DIGITS = 9 };

// A thousand years, so that callers can turn any duration into microseconds and add it to a date.
static const uint64_t max_ms = UINT64_C(1000) * 365 * 24 * 60 * 60 * 1000;

static const struct {
    const char *name;
    uint64_t ms;
} units[] = {
    {.name = "ms", .ms = 1},      {.name = "s", .ms = 1000},     {.name = "m", .ms = 60000},
    {.name = "h", .ms = 3600000}, {.name = "d", .ms = 86400000},
};

static km_span take_while(km_span *in, int (*wanted)(int)) {
    km_span head = {in->data, 0};
    while (head.len < in->len && wanted(in->data[head.len]))
        head.len++;
    *in = km_span_from(*in, head.len);
    return head;
}

// A fraction of a millisecond rounds up: to many options, zero means "never".
static uint64_t fraction_ms(km_span digits, uint64_t unit_ms) {
    uint64_t value = 0, scale = 1;
    for (size_t i = 0; i < digits.len; i++) {
        value = value * 10 + (digits.data[i] - '0');
        scale *= 10;
    }
    return (value * unit_ms + scale - 1) / scale;
}

// Takes one number and its unit. Only a number that stands alone may lack a unit. One that is too large gives
// max_ms + 1.
static bool take_part(km_span *in, bool first, uint64_t *out_ms) {
    km_span whole = take_while(in, isdigit);
    km_span fraction = {0};
    if (km_span_starts_with(*in, ".")) {
        *in = km_span_from(*in, 1);
        fraction = take_while(in, isdigit);
        if (fraction.len == 0 || fraction.len > MAX_FRACTION_DIGITS)
            return false;
    }
    if (whole.len == 0)
        return false;

    km_span unit = first && in->len == 0 ? km_span_of("s") : take_while(in, isalpha);
    for (size_t i = 0; i < KM_COUNT(units); i++) {
        if (!km_span_is(unit, units[i].name))
            continue;
        uint64_t count = 0;
        bool fits = km_span_to_u64(whole, &count) && count <= max_ms / units[i].ms;
        *out_ms = fits ? count * units[i].ms + fraction_ms(fraction, units[i].ms) : max_ms + 1;
        return true;
    }
    return false;
}

km_status km_duration_parse(km_span text, int64_t *out_ms) {
    km_span rest = text;
    uint64_t total = 0;
    do {
        uint64_t part = 0;
        bool first = rest.len == text.len;
        if (!take_part(&rest, first, &part))
            return km_fail(KM_INVALID, "'%.*s' is not a duration; write seconds, or such as 250ms, 1h30m or 30d",
                           KM_SHOW(text));
        total += part;
        if (total > max_ms)
            return km_fail(KM_INVALID, "the duration '%.*s' is too long: the limit is 1000 years", KM_SHOW(text));
    } while (rest.len > 0);
    *out_ms = (int64_t)total;
    return KM_SUCCESS;
}

void km_duration_print(uint64_t seconds, km_buffer *out) {
    for (size_t i = KM_COUNT(units) - 1; seconds > 0; i--) {
        uint64_t unit_seconds = units[i].ms / 1000;
        if (seconds >= unit_seconds)
            km_buffer_printf(out, "%" PRIu64 "%s", seconds / unit_seconds, units[i].name);
        seconds %= unit_seconds;
    }
}
