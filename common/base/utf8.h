// Checking and cleaning UTF-8.
#pragma once

#include "common/base/span.h"

// The length of the well-formed character that text starts with, or 0 if there is none.
size_t km_utf8_char_len(km_span text);
// The same, and it sets *code_point if there is one.
size_t km_utf8_decode(km_span text, uint32_t *code_point);
// Whether a character could command a terminal, break a line or reorder the text around it: C0, DEL, C1, the line and
// paragraph separators and Unicode's bidirectional controls. All are below U+10000.
bool km_is_control_character(uint32_t code_point);
// Whether text is well-formed and holds no NUL.
bool km_utf8_valid(km_span text);
// Whether text is well-formed and holds no control character.
bool km_utf8_printable(km_span text);
// Replaces each byte of a control character, and each malformed byte, with '?'.
void km_utf8_make_printable(char *text);
// Whether text is 1 to `max_bytes` of printable ASCII, without spaces.
bool km_is_word(const char *text, size_t max_bytes);
