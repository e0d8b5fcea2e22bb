// Writing YAML a line at a time. libyaml's emitter has no comments, and leaves text such as "no" and "1e3" unquoted.
#pragma once

#include "common/base/buffer.h"

// Whether YAML forbids the character, or would not read it as itself.
bool km_yaml_needs_escape(uint32_t code_point);
// Two spaces for each level.
void km_yaml_put_indent(km_buffer *out, int depth);
// On one line, and in quotes unless every YAML reader takes it for this very text without them.
void km_yaml_put_text(km_buffer *out, const char *text);
// The value of a field at that depth, and the end of its line. Text of several lines, such as PEM, becomes a block.
void km_yaml_put_text_value(km_buffer *out, int depth, const char *text);
// The line "NAME:", or "NAME: {}" if it is empty.
void km_yaml_put_heading(km_buffer *out, int depth, const char *name, bool empty);
// A comment line for each line of the text, which may be NULL. What YAML does not allow there becomes '?'.
void km_yaml_put_comment(km_buffer *out, int depth, const char *text);
