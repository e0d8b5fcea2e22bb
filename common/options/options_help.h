// The text of --help. For common/options/options.c.
#pragma once

#include "common/base/buffer.h"
#include "common/options/options.h"

void km_options_help(const km_command_line *command, km_buffer *out);
// Appends the name of an option's variable: KEYMILL_MAX_QUEUE.
void km_option_variable(const km_option *option, km_buffer *out);

static inline bool km_option_has_variable(const km_command_line *command, const km_option *option) {
    return command->is_server || option->from_environment || option->secret;
}
