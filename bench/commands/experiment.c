// keymill-bench experiment.
#include "bench/commands/measuring.h"

#include <stdio.h>

#include "bench/experiments/experiment.h"
#include "bench/process/interrupt.h"
#include "bench/process/progress.h"
#include "common/base/clock.h"

enum { QUICK_ROUND_US = 400000 };

static const km_option options_table[] = {
    {"list", KM_OPTION_SWITCH, .help = "list the experiments"},
    {"drain", KM_OPTION_SWITCH, .help = "with --existing, let 'nodes' drain nodes in turn to compare sizes"},
    {"pkcs11-module", KM_OPTION_TEXT, "FILE", .help = "the libkeymill-pkcs11.so for 'pkcs11', if not the bench's own"},
    {0},
};

static const km_command_line command = {
    .name = "keymill-bench experiment",
    .summary = "Runs the named experiments, or all of them, prints their findings as Markdown, and writes a report.",
    .operands = "all | NAME...",
    .max_operands = 100,
    .example = "keymill-bench experiment all --quick --out report",
    .tables = (const km_option *const[]){options_table, km_measuring_options, km_plan_options, NULL},
};

static bool is_listed(const char *const *names, const char *name) {
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static KM_RESULT check_names(const char *const *names, const km_plan *plan) {
    if (!*names)
        return km_fail(KM_INVALID, "name an experiment, or 'all'; --list shows them");
    if (plan->drain && !plan->existing)
        return km_fail(KM_INVALID, "--drain goes with --existing");
    for (; *names; names++) {
        const km_experiment *const *row = km_experiments;
        while (*row && strcmp((*row)->id, *names) != 0)
            row++;
        if (!*row && strcmp(*names, "all") != 0)
            return km_fail(KM_INVALID, "no experiment named '%.40s'; --list shows them", *names);
        if (*row && plan->existing && !(*row)->takes_existing)
            return km_fail(KM_INVALID, "'%s' needs clusters of its own; leave out --existing", *names);
    }
    return KM_SUCCESS;
}

static KM_RESULT run_one(const km_experiment *experiment, const km_plan *plan, km_results *results) {
    km_study *study = km_results_study(results, experiment->id, experiment->title, experiment->about);
    study->marks = experiment->marks;
    int64_t start_us = km_now_us();
    km_status status = experiment->run(plan, study);
    if (status.code != KM_OK)
        study->not_run = km_results_text(&results->arena, status.message);
    km_progress_warn("%s: %s (%.0f s)", experiment->id, status.code == KM_OK ? "done" : status.message,
                     (double)(km_now_us() - start_us) / 1e6);
    return status;
}

// One that fails does not stop the others. Under "all", one that this machine cannot run is no failure.
static KM_RESULT run_all(const char *const *names, const km_plan *plan, km_results *results) {
    km_status outcome = KM_SUCCESS;
    for (const km_experiment *const *row = km_experiments; *row; row++) {
        bool named = is_listed(names, (*row)->id);
        if (!named && (!is_listed(names, "all") || (plan->existing && !(*row)->takes_existing)))
            continue;
        km_status status = run_one(*row, plan, results);
        KM_TRY(km_interrupt_check());
        if (status.code != KM_OK && (named || status.code != KM_UNSUPPORTED))
            outcome = km_fail(status.code, "%s did not finish: %s", (*row)->id, status.message);
    }
    return outcome;
}

int km_bench_experiment_command(int argc, char **argv) {
    KM_AUTO_PTR(km_options) options = km_options_parse_or_exit(&command, argc, argv);
    if (km_options_switch(options, "list")) {
        for (const km_experiment *const *row = km_experiments; *row; row++)
            printf("%-16s%s%s\n", (*row)->id, (*row)->title, (*row)->takes_existing ? " (also with --existing)" : "");
        return KM_EXIT_DONE;
    }
    km_plan plan = km_measuring_plan(options, QUICK_ROUND_US);
    plan.drain = km_options_switch(options, "drain");
    plan.pkcs11_module = km_options_text(options, "pkcs11-module");
    km_status status = check_names(km_options_operands(options), &plan);
    if (status.code != KM_OK)
        return km_bench_print_failure(status, KM_EXIT_USAGE);
    KM_AUTO(km_results) results = {0};
    status = km_measuring_begin(options, &plan, argc, argv, &results);
    if (status.code == KM_OK)
        status = run_all(km_options_operands(options), &plan, &results);
    return km_measuring_end(options, &results, status);
}
