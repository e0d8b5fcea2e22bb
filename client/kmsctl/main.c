// kmsctl: finds the command that the first words name, runs it, and turns its status into an exit status.
#include <stdio.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/commands/command_table.h"
#include "common/system/process.h"

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE };

// Lists the commands that begin with the first `depth` words.
static void print_commands(FILE *to, const char *const *words, size_t depth) {
    const char *example = NULL, *title = "";
    fputs("Usage: kmsctl COMMAND [OPTIONS]\n", to);
    for (const km_command_group *group = km_command_groups; group->title; group++) {
        for (const km_command *command = group->commands; command->name; command++) {
            km_span rest;
            if (command->traits & KM_CLI_HIDDEN || km_command_shared_words(command, words, &rest) < depth)
                continue;
            if (strcmp(title, group->title) != 0)
                fprintf(to, "\n%s:\n", group->title);
            title = group->title;
            fprintf(to, "  %-22s %s\n", command->name, command->summary);
            if (!example)
                example = command->example;
        }
    }
    fprintf(to, "\n'kmsctl COMMAND --help' shows a command's options.\n\nExample:\n  %s\n", example ? example : "");
}

static bool asks_for_help(const char *word) {
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0);
}

static int explain(const char *const *words, size_t depth) {
    const char *next = words[depth];
    if (asks_for_help(next)) {
        print_commands(stdout, words, depth);
        return EXIT_DONE;
    }
    if (!next)
        print_commands(stderr, words, depth);
    else if (next[0] == '-')
        km_cli_say("kmsctl: options come after the command; 'kmsctl --help' lists the commands");
    else
        km_cli_say("kmsctl: there is no command '%s%s%.64s'; 'kmsctl --help' lists the commands", depth ? words[0] : "",
                   depth ? " " : "", next);
    return EXIT_USAGE;
}

// `words` begins with the last word of the command's name.
static int run(const km_command *command, char **words) {
    int count = 0;
    while (words[count])
        count++;
    km_cli cli = {.own_options = command->options};
    km_command_line line = km_command_describe(command, &cli.arena);
    cli.options = km_options_parse_or_exit(&line, count, words);
    km_status status = km_cli_explain_failure(&cli, command->run(&cli));

    if ((fflush(stdout) != 0 || ferror(stdout)) && status.code == KM_OK)
        status = km_fail(KM_PRECONDITION, "cannot write standard output: %m");
    if (cli.damage.code != KM_OK)
        km_cli_say("kmsctl: %s", cli.damage.message);
    if (status.code != KM_OK)
        km_cli_report_failure(&status);

    km_cli_disconnect(&cli);
    km_options_free(&cli.options);
    km_arena_free(&cli.arena);
    if (status.code == KM_OK && cli.damage.code == KM_OK)
        return EXIT_DONE;
    return cli.misused ? EXIT_USAGE : EXIT_FAILED;
}

int main(int argc, char **argv) {
    km_process_protect();
    if (argc < 1)
        return EXIT_USAGE;
    if (argc == 2 && (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0)) {
        puts("kmsctl " KM_VERSION);
        return EXIT_DONE;
    }
    if (argc > 2 && strcmp(argv[1], "help") == 0) { // "help key create" is "key create --help".
        memmove(argv + 1, argv + 2, (size_t)(argc - 2) * sizeof *argv);
        argv[argc - 1] = "--help";
    }

    const char *const *words = (const char *const *)argv + 1;
    size_t depth;
    const km_command *found = km_command_find(words, &depth);
    return found ? run(found, argv + depth) : explain(words, depth);
}
