// Shell completion. The scripts ask kmsctl itself, so they follow the command table of whichever version is installed.
#include <stdio.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/commands/command_table.h"
#include "common/crypto/key_type.h"

static const struct {
    const char *shell, *script;
} scripts[] = {
    {"bash", "_kmsctl() {\n"
             "    local word=${COMP_WORDS[COMP_CWORD]}\n"
             "    mapfile -t COMPREPLY < <(\"$1\" complete -- \"${COMP_WORDS[@]:1:COMP_CWORD-1}\" \"$word\")\n"
             "}\n"
             "complete -o default -F _kmsctl kmsctl\n"},
    {"zsh", "#compdef kmsctl\n"
            "_kmsctl() {\n"
            "    local -a found\n"
            "    found=(${(f)\"$(\"$words[1]\" complete -- \"${(@)words[2,CURRENT]}\")\"})\n"
            "    if (( $#found )); then compadd -a found; else _files; fi\n"
            "}\n"
            "if [[ $funcstack[1] == _kmsctl ]]; then _kmsctl \"$@\"; else compdef _kmsctl kmsctl; fi\n"},
    {"fish", "function __kmsctl_complete\n"
             "    set -l before (commandline -opc)\n"
             "    set -l word (commandline -ct)\n"
             "    $before[1] complete -- $before[2..] \"$word\" | string match -r '.+'\n"
             "end\n"
             "complete -c kmsctl -f -n '__kmsctl_complete >/dev/null' -a '(__kmsctl_complete)'\n"},
};

static KM_RESULT print_script(km_cli *cli) {
    for (size_t i = 0; i < KM_COUNT(scripts); i++)
        if (strcmp(km_cli_operand(cli, 0), scripts[i].shell) == 0) {
            fputs(scripts[i].script, stdout);
            return KM_SUCCESS;
        }
    return km_cli_misuse(cli, "the shell must be bash, zsh or fish");
}

typedef struct {
    const char *typed;
    km_buffer lines; // Begins with a newline.
} candidates;

static void offer(km_cli *cli, candidates *found, km_span word) {
    const char *line = km_arena_printf(&cli->arena, "\n%.*s\n", KM_SHOW(word));
    if (word.len > 0 && km_span_starts_with(word, found->typed) && !strstr(km_buffer_text(&found->lines), line))
        km_buffer_append_text(&found->lines, line + 1);
}

static void offer_values(km_cli *cli, const km_option *option, candidates *found) {
    // A value's name such as "pss|pkcs1v15" lists its choices.
    if (option->value_name && strchr(option->value_name, '|'))
        for (km_span choices = km_span_of(option->value_name); choices.len > 0;)
            offer(cli, found, km_span_split(&choices, '|'));
    if (strcmp(option->name, "type") == 0)
        for (size_t i = 0; i < km_key_type_count; i++)
            if (!km_key_types[i].object_only)
                offer(cli, found, km_span_of(km_key_types[i].name));
}

static void offer_options(km_cli *cli, const km_command *command, const char *previous, candidates *found) {
    km_command_line line = km_command_describe(command, &cli->arena);
    for (const km_option *const *table = line.tables; *table; table++)
        for (const km_option *option = *table; option->name; option++) {
            const char *flag = km_arena_printf(&cli->arena, "--%s%s", option->name, option->secret ? "-file" : "");
            if (found->typed[0] == '-')
                offer(cli, found, km_span_of(flag));
            if (strcmp(previous, flag) == 0)
                offer_values(cli, option, found);
        }
    if (found->typed[0] == '-')
        offer(cli, found, km_span_of("--help"));
}

// The last operand is the word being typed.
static KM_RESULT complete(km_cli *cli) {
    const char *const *operands = km_options_operands(cli->options);
    size_t count = 0;
    while (operands[count + 1])
        count++;
    const char **before = KM_ARENA_NEW(&cli->arena, const char *, count + 1);
    memcpy(before, operands, count * sizeof *before);

    candidates found = {.typed = operands[count]};
    km_buffer_append_byte(&found.lines, '\n');
    for (const km_command *command = km_command_next(NULL); command; command = km_command_next(command)) {
        km_span rest;
        if (!(command->traits & KM_CLI_HIDDEN) && km_command_shared_words(command, before, &rest) == count)
            offer(cli, &found, km_span_split(&rest, ' '));
    }

    size_t depth;
    const km_command *command = km_command_find(before, &depth);
    if (command && count > 0)
        offer_options(cli, command, before[count - 1], &found);
    km_cli_write(km_span_from(km_buffer_span(&found.lines), 1));
    km_buffer_free(&found.lines);
    return KM_SUCCESS;
}

const km_command km_completion_commands[] = {
    {.name = "completion",
     .summary = "Print a script that completes kmsctl's commands in a shell.",
     .operands = "bash|zsh|fish",
     .min_operands = 1,
     .max_operands = 1,
     .example = "source <(kmsctl completion bash)",
     .run = print_script},
    {.name = "complete",
     .summary = "List what the last word may become.",
     .operands = "-- WORD...",
     .min_operands = 1,
     .max_operands = 256,
     .example = "kmsctl complete -- key ro",
     .traits = KM_CLI_HIDDEN,
     .run = complete},
    {0},
};
