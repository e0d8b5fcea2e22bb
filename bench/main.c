// keymill-bench: finds the command and runs it.
#include <stdio.h>
#include <string.h>

#include "bench/commands/commands.h"
#include "bench/process/interrupt.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"load", km_bench_load_command, "drive a cluster with one operation, and check the replies"},
    {"sweep", km_bench_sweep_command, "measure how operations scale with workers, and write a report"},
    {"experiment", km_bench_experiment_command, "measure one question each: TLS, audit, fronts, nodes and more"},
    {"size", km_bench_size_command, "tell how many workers, front threads and coordinators a rate needs"},
    {"report", km_bench_report_command, "draw a report again from its results.json"},
    {"compare", km_bench_compare_command, "tell whether a run is worse than an earlier one"},
};

static void print_usage(FILE *out) {
    fputs("Usage: keymill-bench COMMAND [OPTIONS]\n\nMeasures how a Keymill cluster scales, and what limits it.\n\n",
          out);
    for (size_t i = 0; i < KM_COUNT(commands); i++)
        fprintf(out, "  %-12s%s\n", commands[i].name, commands[i].summary);
    fputs("\nExample:\n  keymill-bench sweep --quick --out report\n\nEach command has its own --help.\n", out);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < KM_COUNT(commands); i++) {
        if (strcmp(name, commands[i].name) == 0) {
            km_interrupt_catch();
            return commands[i].run(argc - 1, argv + 1);
        }
    }
    if (strcmp(name, "--version") == 0) {
        puts("keymill-bench " KM_VERSION);
        return KM_EXIT_DONE;
    }
    bool asked = strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0;
    if (!asked && argc > 1)
        km_bench_print_failure(km_fail(KM_INVALID, "no command named '%.40s'", name), KM_EXIT_USAGE);
    print_usage(asked ? stdout : stderr);
    return asked ? KM_EXIT_DONE : KM_EXIT_USAGE;
}
