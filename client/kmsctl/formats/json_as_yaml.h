// Rewriting JSON so that libyaml reads it. JSON is nearly YAML, but libyaml refuses surrogate pairs, tabs around the
// document, a line break before a colon and some characters in strings, and it takes U+0085 for a line break.
#pragma once

#include "common/base/buffer.h"

// Appends the same document, with each value on the line that it had. Gives false if the text is not an object made of
// JSON's tokens. It does not check their order.
bool km_json_as_yaml(km_span text, km_buffer *out);
