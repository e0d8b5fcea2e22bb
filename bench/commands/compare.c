// keymill-bench compare.
#include "bench/commands/commands.h"

#include <stdio.h>

#include "bench/report/compare.h"
#include "bench/results/noise.h"
#include "bench/results/results_json.h"

static const km_option options_table[] = {
    {"tolerance", KM_OPTION_NUMBER, "PERCENT", "10", "how far apart two intervals may lie", .max = 10000},
    {0},
};

static const km_command_line command = {
    .name = "keymill-bench compare",
    .summary = "Compares two runs. Exits 1 on a regression beyond the noise, and 2 if it cannot compare them.",
    .operands = "OLD NEW",
    .min_operands = 2,
    .max_operands = 2,
    .example = "keymill-bench compare last-week/results.json report/results.json",
    .tables = (const km_option *const[]){options_table, NULL},
};

static void note_other_conditions(const km_results *old, const km_results *new) {
    static const char *const conditions[] = {"Processor", "Cores", "Rounds", "FIPS mode", "Front threads"};
    for (size_t i = 0; i < KM_COUNT(conditions); i++) {
        const char *before = km_results_find_fact(old, conditions[i]),
                   *after = km_results_find_fact(new, conditions[i]);
        if (strcmp(before, after) != 0)
            printf("note   %s: %s, was %s\n", conditions[i], after, before);
    }
}

static void note_noise(const char *which, const km_results *results) {
    km_noise_warning noise = km_results_noise(results);
    if (noise.text[0])
        printf("note   The %s run: %s\n", which, noise.text);
}

int km_bench_compare_command(int argc, char **argv) {
    KM_AUTO_PTR(km_options) options = km_options_parse_or_exit(&command, argc, argv);
    KM_AUTO(km_results) old = {0};
    KM_AUTO(km_results) new = {0};
    km_status status = km_results_load(km_options_operands(options)[0], &old);
    if (status.code == KM_OK)
        status = km_results_load(km_options_operands(options)[1], &new);
    if (status.code != KM_OK)
        return km_bench_print_failure(status, KM_EXIT_USAGE);

    KM_AUTO(km_buffer) lines = {0};
    km_comparison counts =
        km_results_compare(&old, &new, (double)km_options_number(options, "tolerance") / 100, &lines);
    if (counts.compared == 0 && counts.regressions == 0)
        return km_bench_print_failure(km_fail(KM_INVALID, "the two runs share no figure that has three rounds or more"),
                                      KM_EXIT_USAGE);
    note_other_conditions(&old, &new);
    note_noise("old", &old);
    note_noise("new", &new);
    printf("%s%zu figures compared: %zu worse, %zu better. %zu of the old run are missing from the new.\n",
           km_buffer_text(&lines), counts.compared, counts.regressions, counts.improvements, counts.missing);
    return counts.regressions > 0 ? KM_EXIT_FAILED : KM_EXIT_DONE;
}
