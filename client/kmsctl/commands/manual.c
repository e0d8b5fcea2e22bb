// Man pages in mdoc from the command table: kmsctl(1), and one such as kmsctl-key(1) for each first word.
#include <ctype.h>

#include "client/kmsctl/commands/command_table.h"
#include "common/options/options_help.h"
#include "common/system/file.h"

static const char overview[] =
    ".Sh SYNOPSIS\n.Nm\n.Ar command\n.Op Ar options\n"
    ".Sh DESCRIPTION\n.Nm\nuses and manages a Keymill cluster.\n"
    "Data goes to standard output, and messages to standard error.\n"
    "No secret is taken as an argument: tokens, passphrases and database URLs come\nfrom files or the environment.\n"
    "A command that destroys something asks first, and without a terminal needs\n.Fl -yes .\n";

static const char exit_status[] = ".Sh EXIT STATUS\n0 when done, 1 when refused or failed, and 2 for wrong usage.\n";

static void put_character(km_buffer *page, uint8_t character) {
    switch (character) {
    case '\\':
        return km_buffer_append_text(page, "\\e");
    case '\'':
        return km_buffer_append_text(page, "\\(aq");
    case '-':
        return km_buffer_append_text(page, "\\-");
    default:
        return km_buffer_append_byte(page, character);
    }
}

// Escapes each line, so that none is taken for a macro.
static void put_text(km_buffer *page, const char *text) {
    for (km_span lines = km_span_of(text); lines.len > 0;) {
        km_span line = km_span_split(&lines, '\n');
        km_buffer_append_text(page, "\\&");
        for (size_t i = 0; i < line.len; i++)
            put_character(page, line.data[i]);
        km_buffer_append_byte(page, '\n');
    }
}

// In mdoc each sentence starts a line.
static void put_sentences(km_buffer *page, const char *text) {
    KM_AUTO(km_secret) copy = km_secret_copy(km_span_of(text));
    for (char *end = strstr((char *)copy.data, ". "); end; end = strstr(end + 1, ". "))
        end[1] = '\n';
    put_text(page, (char *)copy.data);
}

static void put_title(km_buffer *page, const char *name, const char *description) {
    km_buffer_append_text(page, ".Dd December 25, 2026\n.Dt ");
    for (const char *c = name; *c; c++)
        km_buffer_append_byte(page, (uint8_t)toupper((unsigned char)*c));
    km_buffer_printf(page, " 1\n.Os Keymill " KM_VERSION "\n.Sh NAME\n.Nm %s\n.Nd %s\n", name, description);
}

static void put_options(km_buffer *page, const km_option *const *tables) {
    for (const km_option *const *table = tables; *table; table++) {
        km_buffer_append_text(page, ".Bl -tag -width Ds\n");
        for (const km_option *option = *table; option->name; option++) {
            km_buffer_printf(page, ".It Fl -%s", option->name);
            if (option->secret)
                km_buffer_append_text(page, "-file Ar FILE");
            else if (option->kind != KM_OPTION_SWITCH)
                km_buffer_printf(page, " Ar \\&%s", option->value_name ? option->value_name : "VALUE");
            km_buffer_append_byte(page, '\n');
            put_sentences(page, option->help);
            km_buffer_append_text(page, option->required ? "Required.\n" : "");
            km_buffer_append_text(page, option->kind == KM_OPTION_REPEATED ? "May be repeated.\n" : "");
            if (option->fallback && *option->fallback)
                km_buffer_printf(page, "The default is\n.Ql \\&%s .\n", option->fallback);
            if (option->secret || option->from_environment) {
                km_buffer_append_text(page, "Its variable is\n.Ev ");
                km_option_variable(option, page);
                km_buffer_append_text(page, " .\n");
            }
        }
        km_buffer_append_text(page, ".El\n");
    }
}

static void put_command(km_cli *cli, km_buffer *page, const km_command *command) {
    km_buffer_printf(page, ".Ss kmsctl %s%s%s\n", command->name, command->operands ? " " : "",
                     command->operands ? command->operands : "");
    put_sentences(page, command->summary);
    if (command->traits & KM_CLI_CONNECTS)
        km_buffer_append_text(page, "It takes the connection options of\n.Xr kmsctl 1 .\n");
    km_command rest = *command;
    rest.traits &= ~(unsigned)KM_CLI_CONNECTS;
    put_options(page, km_command_describe(&rest, &cli->arena).tables);
    km_buffer_append_text(page, ".Bd -literal -offset indent\n");
    put_text(page, command->example);
    km_buffer_append_text(page, ".Ed\n");
}

static const char *page_name(km_cli *cli, const km_command *command) {
    if (command->traits & KM_CLI_HIDDEN)
        return "";
    return km_arena_printf(&cli->arena, "kmsctl-%.*s", (int)strcspn(command->name, " "), command->name);
}

static KM_RESULT save(km_cli *cli, const char *name, const km_buffer *page) {
    const char *path = km_arena_printf(&cli->arena, "%s/%s.1", km_cli_operand(cli, 0), name);
    return km_file_write(path, km_buffer_span(page), 0644, true);
}

// Does nothing unless the command is the first of its page.
static KM_RESULT write_page(km_cli *cli, const km_command *first, const char *group) {
    KM_AUTO(km_buffer) page = {0};
    const char *name = page_name(cli, first);
    for (const km_command *command = km_command_next(NULL); command; command = km_command_next(command)) {
        if (strcmp(page_name(cli, command), name) != 0)
            continue;
        if (page.len == 0 && command != first)
            return KM_SUCCESS;
        if (page.len == 0) {
            put_title(&page, name,
                      km_arena_printf(&cli->arena, "Keymill: %c%s", tolower((unsigned char)*group), group + 1));
            km_buffer_append_text(&page, ".Sh DESCRIPTION\n");
        }
        put_command(cli, &page, command);
    }
    km_buffer_printf(&page, "%s.Sh SEE ALSO\n.Xr kmsctl 1\n", exit_status);
    return save(cli, name, &page);
}

static KM_RESULT write_manual(km_cli *cli) {
    KM_AUTO(km_buffer) page = {0};
    put_title(&page, "kmsctl", "use and manage a Keymill cluster");
    km_buffer_append_text(&page, overview);

    const char *title = "";
    for (const km_command_group *group = km_command_groups; group->title; group++) {
        if (strcmp(title, group->title) != 0)
            km_buffer_printf(&page, "%s.Ss %s\n.Bl -tag -width Ds\n", *title ? ".El\n" : "", group->title);
        title = group->title;
        for (const km_command *command = group->commands; command->name; command++) {
            if (command->traits & KM_CLI_HIDDEN)
                continue;
            km_buffer_printf(&page, ".It Cm %s\n", command->name);
            put_sentences(&page, command->summary);
            km_buffer_printf(&page, "See\n.Xr %s 1 .\n", page_name(cli, command));
            KM_TRY(write_page(cli, command, title));
        }
    }

    km_buffer_append_text(&page, ".El\n.Ss Connection options\n");
    put_options(&page, km_command_describe(&(km_command){.name = "", .traits = KM_CLI_CONNECTS}, &cli->arena).tables);
    km_buffer_printf(&page, "%s.Sh SEE ALSO\n.Xr keymill-coordinator 8 ,\n.Xr keymill-worker 8\n", exit_status);
    return save(cli, "kmsctl", &page);
}

const km_command km_manual_commands[] = {
    {.name = "manual",
     .summary = "Write the man pages into a folder.",
     .operands = "DIR",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl manual man1",
     .traits = KM_CLI_HIDDEN,
     .run = write_manual},
    {0},
};
