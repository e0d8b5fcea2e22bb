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
} offers;

static void offer(km_cli *cli, offers *made, km_span word) {
    const char *line = km_arena_printf(&cli->arena, "\n%.*s\n", KM_SHOW(word));
    if (word.len > 0 && km_span_starts_with(word, made->typed) && !strstr(km_buffer_text(&made->lines), line))
        km_buffer_append_text(&made->lines, line + 1);
}

static void offer_options(km_cli *cli, const km_command *command, const char *previous, offers *made) {
    km_command_line line = km_command_describe(command, &cli->arena);
    for (const km_option *const *table = line.tables; *table; table++)
        for (const km_option *option = *table; option->name; option++) {
            const char *flag = km_arena_printf(&cli->arena, "--%s%s", option->name, option->secret ? "-file" : "");
            if (made->typed[0] == '-')
                offer(cli, made, km_span_of(flag));
            // A value's name such as "pss|pkcs1v15" lists its choices.
            bool has_choices = strcmp(previous, flag) == 0 && option->value_name && strchr(option->value_name, '|');
            for (km_span choices = km_span_of(has_choices ? option->value_name : ""); choices.len > 0;)
                offer(cli, made, km_span_split(&choices, '|'));
            for (size_t i = 0; strcmp(previous, flag) == 0 && strcmp(flag, "--type") == 0 && i < km_key_type_count; i++)
                offer(cli, made, km_span_of(km_key_types[i].name));
        }
    if (made->typed[0] == '-')
        offer(cli, made, km_span_of("--help"));
}

// The last operand is the word being typed.
static KM_RESULT complete(km_cli *cli) {
    const char *const *operands = km_options_operands(cli->options);
    size_t count = 0;
    while (operands[count + 1])
        count++;
    const char **before = KM_ARENA_NEW(&cli->arena, const char *, count + 1);
    memcpy(before, operands, count * sizeof *before);
    offers made = {.typed = operands[count]};
    km_buffer_append_byte(&made.lines, '\n');
    for (const km_command *command = km_command_next(NULL); command; command = km_command_next(command)) {
        km_span rest;
        if (!(command->traits & KM_CLI_HIDDEN) && km_command_shared_words(command, before, &rest) == count)
            offer(cli, &made, km_span_split(&rest, ' '));
    }
    size_t depth;
    const km_command *command = km_command_find(before, &depth);
    if (command && count > 0)
        offer_options(cli, command, before[count - 1], &made);
    km_cli_write(km_span_from(km_buffer_span(&made.lines), 1));
    km_buffer_free(&made.lines);
    return KM_SUCCESS;
}

const km_command km_completion_commands[] = {
    {"completion", "Print a script that completes kmsctl's commands in a shell.", "bash|zsh|fish", 1, 1,
     "source <(kmsctl completion bash)", 0, NULL, print_script},
    {"complete", "List what the last word may become.", "-- WORD...", 1, 256, "kmsctl complete -- key ro",
     KM_CLI_HIDDEN, NULL, complete},
    {0},
};
