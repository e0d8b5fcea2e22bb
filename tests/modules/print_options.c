// Takes the place of km_options_parse_or_exit in a second link of each program, for tests/unit/test_option_reads.py.
// It prints the command's name, and then a line with the name and the kind of each option.
#include <stdio.h>
#include <unistd.h>

#include "common/options/options.h"

static const char *const kind_names[] = {
    [KM_OPTION_TEXT] = "text",         [KM_OPTION_SWITCH] = "switch",     [KM_OPTION_NUMBER] = "number",
    [KM_OPTION_BYTES] = "bytes",       [KM_OPTION_DURATION] = "duration", [KM_OPTION_LIST] = "list",
    [KM_OPTION_REPEATED] = "repeated",
};

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap needs this name.
km_options *__wrap_km_options_parse_or_exit(const km_command_line *command, int argc, char **argv) {
    (void)argc;
    (void)argv;
    puts(command->name);
    for (const km_option *const *table = command->tables; table && *table; table++)
        for (const km_option *option = *table; option->name; option++)
            printf("%s %s\n", option->name, kind_names[option->kind]);
    _exit(fflush(stdout) == 0 ? 0 : 1);
}
