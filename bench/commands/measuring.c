// The beginning and end of a measuring run.
#include "bench/commands/measuring.h"

#include "bench/load/bare.h"
#include "bench/process/interrupt.h"
#include "bench/process/progress.h"
#include "bench/report/report.h"
#include "bench/testbed/machine.h"
#include "common/base/clock.h"
#include "common/system/process.h"

enum { EXIT_SIGNALLED = 128 };

const km_option km_measuring_options[] = {
    {"out", KM_OPTION_TEXT, "DIR", "bench-report", .help = "where to write the report"},
    {"existing", KM_OPTION_SWITCH, .help = "measure the cluster at KEYMILL_ADDR, and start none"},
    {0},
};

const km_option km_plan_options[] = {
    {"quick", KM_OPTION_SWITCH, .help = "five short rounds"},
    {"rounds", KM_OPTION_NUMBER, "N", .help = "rounds for each point: 7, or 5 with --quick", .min = 1,
     .max = KM_MAX_ROUNDS},
    {"seconds", KM_OPTION_DURATION, "S", .help = "the length of a round: 2 s, or less with --quick", .min = 10,
     .max = INT64_C(300000)},
    {"fips", KM_OPTION_SWITCH, .help = "run workers and the bare loop on OpenSSL's FIPS provider"},
    {0},
};

km_plan km_plan_read(const km_options *options, int64_t quick_round_us) {
    km_plan plan = {
        .quick = km_options_switch(options, "quick"),
        .rounds = (size_t)km_options_number(options, "rounds"),
        .round_us = km_options_number(options, "seconds") * KM_US_PER_MS,
        .fips = km_options_switch(options, "fips"),
    };
    if (plan.rounds == 0)
        plan.rounds = plan.quick ? 5 : 7;
    if (plan.round_us == 0)
        plan.round_us = plan.quick ? quick_round_us : 2 * KM_US_PER_SECOND;
    return plan;
}

km_status km_plan_begin(const km_plan *plan, int argc, char **argv, km_results *results) {
    // Finds a missing provider now, rather than in the log of a worker that would not start.
    KM_AUTO_PTR(km_bare) bare = NULL;
    if (plan->fips)
        KM_TRY(km_bare_new(km_bench_op_named("aes-gcm-encrypt"), true, &bare));
    if (!plan->existing)
        km_process_forget_variables();
    km_machine_describe(results, argc, argv);
    km_results_fact(results, "Rounds",
                    km_arena_printf(&results->arena, "%zu of %g s", plan->rounds, (double)plan->round_us / 1e6));
    km_results_fact(results, "Cluster",
                    plan->existing ? "an existing one; the machine above ran the load"
                                   : "started by the bench on this machine");
    km_results_fact(results, "FIPS mode", plan->fips ? "on" : "off");
    return KM_SUCCESS;
}

km_status km_measuring_check_no_errors(const km_results *results) {
    KM_EACH(study, results->studies) {
        KM_EACH(curve, study->curves) {
            KM_EACH(point, curve->points) {
                if (point->first_error)
                    return km_fail(KM_ABORTED, "%s had errors at %s: %s", study->id, point->label, point->first_error);
            }
        }
    }
    return KM_SUCCESS;
}

int km_measuring_exit_status(km_status outcome) {
    if (outcome.code == KM_OK)
        return KM_EXIT_DONE;
    return km_bench_print_failure(outcome, km_interrupted() ? EXIT_SIGNALLED + km_interrupt_signal : KM_EXIT_FAILED);
}

km_plan km_measuring_plan(const km_options *options, int64_t quick_round_us) {
    km_plan plan = km_plan_read(options, quick_round_us);
    plan.existing = km_options_switch(options, "existing");
    return plan;
}

km_status km_measuring_begin(const km_options *options, const km_plan *plan, int argc, char **argv,
                             km_results *results) {
    KM_TRY(km_report_make_folder(km_options_text(options, "out")));
    return km_plan_begin(plan, argc, argv, results);
}

int km_measuring_end(const km_options *options, km_results *results, km_status outcome) {
    const char *dir = km_options_text(options, "out");
    results->complete = outcome.code == KM_OK;
    km_progress_clear();
    // A run that measured nothing leaves an earlier report in place.
    if (results->studies) {
        km_status written = km_report_save_results(results, dir);
        if (written.code == KM_OK)
            written = km_report_publish(results, dir);
        if (written.code != KM_OK)
            return km_bench_print_failure(written, KM_EXIT_FAILED);
    }
    return km_measuring_exit_status(outcome.code == KM_OK ? km_measuring_check_no_errors(results) : outcome);
}
