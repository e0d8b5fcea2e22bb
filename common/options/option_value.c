#include "common/options/option_value.h"

#include <stdlib.h>
#include <strings.h>

#include "common/base/memory.h"
#include "common/formats/duration.h"

static KM_RESULT parse_switch(km_span text, int64_t *out) {
    // Each word for false is followed by its word for true.
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    char word[8];
    for (size_t i = 0; i < KM_COUNT(words) && km_span_to_text(text, word, sizeof word); i++) {
        if (strcasecmp(word, words[i]) == 0) {
            *out = (int64_t)(i % 2);
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_INVALID, "'%.*s' is neither true nor false", KM_SHOW(text));
}

static KM_RESULT parse_number(km_span text, int64_t *out) {
    bool negative = km_span_starts_with(text, "-");
    uint64_t size = 0;
    if (!km_span_to_u64(km_span_from(text, negative ? 1 : 0), &size) || size > INT64_MAX)
        return km_fail(KM_INVALID, "'%.*s' is not a whole number of at most 18 digits", KM_SHOW(text));
    *out = negative ? -(int64_t)size : (int64_t)size;
    return KM_SUCCESS;
}

static KM_RESULT parse_bytes(km_span text, int64_t *out) {
    static const char *const units[] = {"KiB", "MiB", "GiB"};
    km_span digits = text;
    size_t shift = 0;
    for (size_t i = 0; i < KM_COUNT(units) && text.len > 3; i++) {
        if (km_span_is(km_span_from(text, text.len - 3), units[i])) {
            digits = km_span_trim((km_span){text.data, text.len - 3});
            shift = 10 * (i + 1);
        }
    }

    uint64_t count = 0;
    if (!km_span_to_u64(digits, &count) || count > (uint64_t)INT64_MAX >> shift)
        return km_fail(KM_INVALID, "'%.*s' is not a size; write bytes, or such as 64KiB, 8MiB or 1GiB", KM_SHOW(text));
    *out = (int64_t)(count << shift);
    return KM_SUCCESS;
}

static const char *unit_of(km_option_kind kind) {
    if (kind == KM_OPTION_DURATION)
        return "ms";
    return kind == KM_OPTION_BYTES ? " bytes" : "";
}

static KM_RESULT check_range(const km_option *option, km_span text, int64_t number) {
    const char *unit = unit_of(option->kind);
    if (number < option->min)
        return km_fail(KM_INVALID, "%.*s is too small: it must be at least %lld%s", KM_SHOW(text),
                       (long long)option->min, unit);
    if (option->max != 0 && number > option->max)
        return km_fail(KM_INVALID, "%.*s is too large: it must be at most %lld%s", KM_SHOW(text),
                       (long long)option->max, unit);
    return KM_SUCCESS;
}

static KM_RESULT parse(const km_option *option, km_span text, int64_t *out) {
    switch (option->kind) {
    case KM_OPTION_SWITCH:
        return parse_switch(text, out);
    case KM_OPTION_NUMBER:
        KM_TRY(parse_number(text, out));
        break;
    case KM_OPTION_BYTES:
        KM_TRY(parse_bytes(text, out));
        break;
    case KM_OPTION_DURATION:
        KM_TRY(km_duration_parse(text, out));
        break;
    default:
        return KM_SUCCESS;
    }
    return check_range(option, text, *out);
}

static KM_RESULT append_item(km_option_value *value, km_span text) {
    if (value->count == KM_MAX_OPTION_ITEMS)
        return km_fail(KM_INVALID, "too many values: the limit is %d", KM_MAX_OPTION_ITEMS);
    char **items = km_alloc(value->count + 2, sizeof *items);
    if (value->count > 0)
        memcpy(items, value->items, value->count * sizeof *items);
    free(value->items);
    items[value->count++] = km_text_copy(text);
    value->items = items;
    return KM_SUCCESS;
}

km_status km_option_value_add(km_option_value *value, const km_option *option, km_span text) {
    if (text.len > 0 && memchr(text.data, '\0', text.len))
        return km_fail(KM_INVALID, "the value holds a NUL byte");
    if (option->kind == KM_OPTION_LIST) {
        while (text.len > 0) {
            km_span item = km_span_trim(km_span_split(&text, ','));
            if (item.len > 0)
                KM_TRY(append_item(value, item));
        }
        return KM_SUCCESS;
    }

    int64_t number = 0;
    km_status parsed = parse(option, text, &number);
    if (parsed.code != KM_OK)
        return option->secret ? km_fail(KM_INVALID, "the value is not valid") : parsed;
    if (!km_option_is_list(option))
        km_option_value_free(value);
    value->number = number;
    return append_item(value, text);
}

void km_option_value_free(km_option_value *value) {
    for (size_t i = 0; i < value->count; i++) {
        km_wipe(value->items[i], strlen(value->items[i]));
        free(value->items[i]);
    }
    free(value->items);
    *value = (km_option_value){0};
}
