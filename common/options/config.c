#include "common/options/config.h"

#include <ctype.h>

static bool is_name(km_span text) {
    for (size_t i = 0; i < text.len; i++)
        if (!isalnum(text.data[i]) && text.data[i] != '-' && text.data[i] != '_')
            return false;
    return text.len > 0;
}

static KM_RESULT read_quoted(km_span text, km_span *out) {
    km_span after = km_span_from(text, 1);
    km_span inside = km_span_split(&after, (char)text.data[0]);
    if (inside.len == text.len - 1)
        return km_fail(KM_INVALID, "the closing quote is missing");
    after = km_span_trim(after);
    if (after.len > 0 && after.data[0] != '#')
        return km_fail(KM_INVALID, "there is text after the closing quote");
    *out = inside;
    return KM_SUCCESS;
}

static KM_RESULT read_value(km_span text, km_span *out) {
    km_span trimmed = km_span_trim(text);
    if (km_span_starts_with(trimmed, "\"") || km_span_starts_with(trimmed, "'"))
        return read_quoted(trimmed, out);

    // A # after a space starts a comment, which is cut off.
    for (size_t i = 1; i < text.len; i++)
        if (text.data[i] == '#' && isspace(text.data[i - 1]))
            text.len = i;
    *out = km_span_trim(text);
    return KM_SUCCESS;
}

km_status km_config_next(km_config *config, km_span *name, km_span *value) {
    *name = *value = (km_span){0};
    while (config->rest.len > 0) {
        km_span line = km_span_trim(km_span_split(&config->rest, '\n'));
        config->line++;
        if (line.len == 0 || line.data[0] == '#')
            continue;

        km_span after = line;
        km_span before = km_span_split(&after, '=');
        if (before.len == line.len || !is_name(km_span_trim(before)))
            return km_fail(KM_INVALID, "a setting is written as name = value");
        KM_TRY(read_value(after, value));
        *name = km_span_trim(before);
        break;
    }
    return KM_SUCCESS;
}
