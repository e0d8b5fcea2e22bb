#include "common/options/options_help.h"

#include <ctype.h>

enum { HELP_COLUMN = 32, WIDTH = 110 };

void km_option_variable(const km_option *option, km_buffer *out) {
    km_buffer_append_text(out, "KEYMILL_");
    for (const char *c = option->name; *c; c++)
        km_buffer_append_byte(out, *c == '-' ? '_' : (uint8_t)toupper((unsigned char)*c));
}

static void append_row(km_buffer *out, const char *flag, km_span help) {
    km_buffer_printf(out, "  %s", flag);
    size_t column = 2 + strlen(flag);
    for (bool first = true; help.len > 0; first = false) {
        km_span word = km_span_split(&help, ' ');
        bool flag_is_too_long = first && column + 2 > HELP_COLUMN;
        bool line_is_full = !first && column + 1 + word.len > WIDTH;
        if (flag_is_too_long || line_is_full) {
            km_buffer_append_byte(out, '\n');
            column = 0;
        }
        size_t gap = column < HELP_COLUMN ? HELP_COLUMN - column : 1;
        km_buffer_printf(out, "%*s", (int)gap, "");
        km_buffer_append(out, word);
        column += gap + word.len;
    }
    km_buffer_append_byte(out, '\n');
}

static bool on_by_default(const km_option *option) {
    return option->kind == KM_OPTION_SWITCH && km_span_is(km_span_of(option->fallback), "true");
}

static void append_flag(const km_option *option, km_buffer *out) {
    static const char *const value_names[] = {
        [KM_OPTION_TEXT] = "VALUE",        [KM_OPTION_NUMBER] = "N",  [KM_OPTION_BYTES] = "SIZE",
        [KM_OPTION_DURATION] = "DURATION", [KM_OPTION_LIST] = "LIST", [KM_OPTION_REPEATED] = "VALUE",
    };
    if (option->secret)
        km_buffer_printf(out, "--%s-file FILE", option->name);
    else if (on_by_default(option))
        km_buffer_printf(out, "--%s, --no-%s", option->name, option->name);
    else if (option->kind == KM_OPTION_SWITCH)
        km_buffer_printf(out, "--%s", option->name);
    else
        km_buffer_printf(out, "--%s %s", option->name,
                         option->value_name ? option->value_name : value_names[option->kind]);
}

static void append_option(const km_command_line *command, const km_option *option, km_buffer *out) {
    KM_AUTO(km_buffer) flag = {0};
    KM_AUTO(km_buffer) help = {0};
    append_flag(option, &flag);
    km_buffer_append_text(&help, option->help);
    if (option->required)
        km_buffer_append_text(&help, " (required)");
    if (option->kind == KM_OPTION_REPEATED)
        km_buffer_append_text(&help, " (may be repeated)");
    if (option->fallback && option->fallback[0])
        km_buffer_printf(&help, " (default: %s)", option->fallback);
    if (option->secret || (option->from_environment && !command->is_server)) {
        km_buffer_append_text(&help, option->secret ? " (or the value in $" : " (or $");
        km_option_variable(option, &help);
        km_buffer_append_byte(&help, ')');
    }
    append_row(out, km_buffer_text(&flag), km_span_trim(km_buffer_span(&help)));
}

void km_options_help(const km_command_line *command, km_buffer *out) {
    km_buffer_printf(out, "Usage: %s [OPTIONS]", command->name);
    if (command->operands && command->operands[0])
        km_buffer_printf(out, " %s", command->operands);
    if (command->summary)
        km_buffer_printf(out, "\n\n%s", command->summary);

    km_buffer_append_text(out, "\n\nOptions:\n");
    for (const km_option *const *table = command->tables; table && *table; table++)
        for (const km_option *option = *table; option->name; option++)
            append_option(command, option, out);
    if (command->is_server)
        append_row(out, "--config FILE", km_span_of("Read options from this file, one 'name = value' a line."));
    append_row(out, "--help", km_span_of("Show this text."));
    if (command->is_server)
        km_buffer_append_text(out, "\nEach option is also a variable: --log-level is KEYMILL_LOG_LEVEL. A flag "
                                   "overrides a variable,\nand a variable overrides the file.\n");

    if (!command->example)
        return;
    km_buffer_append_text(out, "\nExample:\n");
    for (km_span rest = km_span_of(command->example); rest.len > 0;) {
        km_buffer_append_text(out, "  ");
        km_buffer_append(out, km_span_split(&rest, '\n'));
        km_buffer_append_byte(out, '\n');
    }
}
