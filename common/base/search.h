// Looking for a word or a mark in borrowed text.
#pragma once

#include "common/base/span.h"

// Takes what comes before the first such mark, and drops the mark. False, with nothing taken, if there is none.
bool km_span_take_until(km_span *in, const char *mark, km_span *before);
bool km_span_contains(km_span text, const char *mark);

// Drops the prefix. False, with nothing dropped, if the text does not start with it.
static inline bool km_span_skip(km_span *in, const char *prefix) {
    bool is_there = km_span_starts_with(*in, prefix);
    if (is_there)
        *in = km_span_from(*in, strlen(prefix));
    return is_there;
}

// What some editors put in front of UTF-8.
#define KM_BYTE_ORDER_MARK "\xEF\xBB\xBF"
