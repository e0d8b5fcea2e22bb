// Checking and cleaning UTF-8.
#pragma once

#include "common/span.h"

// The length of the well-formed character that text starts with, or 0 if there is none.
size_t km_utf8_char_len(km_span text);
// Whether text is well-formed and holds no NUL.
bool km_utf8_valid(km_span text);
// Replaces control characters and malformed bytes with '?'.
void km_utf8_make_printable(char *text);
