// An outline is a text with its plain strings emptied (see json_plain.h). It is JSON exactly if the text is, and it is
// what yajl gets to read. yajl looks each character of a string up in a table, which is slow, and leaks a secret
// through the cache.
#pragma once

#include "common/base/buffer.h"

typedef struct {
    km_span source;
    km_buffer text;
    km_buffer strings;  // Where each emptied string lies in the source.
    size_t taken_bytes; // Of `strings`.
} km_json_outline;

// The source must outlast the outline, and be under 4 GiB. Strings after the first max_strings are left as they are.
// The outline starts as {0}.
void km_json_outline_make(km_json_outline *outline, km_span source, size_t max_strings);
// What the next empty string of the outline holds in the source.
km_span km_json_outline_take_string(km_json_outline *outline);
// Turns an offset in the outline into one in the source.
size_t km_json_outline_source_offset(const km_json_outline *outline, size_t offset);
void km_json_outline_free(km_json_outline *outline);
