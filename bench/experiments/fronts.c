// The fronts that serve Keymill's own keys, side by side. KMIP has an experiment of its own.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

enum { IN_FLIGHT = 64 };

static KM_RESULT add_curve(km_trial_set *set, km_study *study, const char *op, size_t in_flight) {
    km_testbed *testbed = set->testbeds[0];
    km_curve *curve = km_study_curve(
        study, km_arena_printf(study->arena, "%s, %zu in flight", km_bench_op_named(op)->title, in_flight));
    for (size_t i = 0; i < KM_BENCH_FRONT_COUNT; i++) {
        KM_TRY(km_trial_set_add_op(set, km_curve_point(curve, (double)i, "%s", km_bench_fronts[i].label), testbed, op,
                                   in_flight));
        // libkeymill does best with all the calls on one connection, which is what the trial has already.
        if (km_bench_fronts[i].protocol)
            KM_TRY(km_trial_use_front(km_trial_set_last(set), &km_bench_fronts[i]));
    }
    return KM_SUCCESS;
}

static void add_findings(km_study *study, const km_trial *trials, const km_metric *metric, const char *words) {
    for (size_t i = 0; i < KM_BENCH_FRONT_COUNT; i++) {
        km_metric finding = *metric;
        finding.name = km_arena_printf(study->arena, "%s_%s", km_bench_fronts[i].id, metric->name);
        finding.label = km_arena_printf(study->arena, "%s: %s", km_bench_fronts[i].label, words);
        km_study_copy_finding(study, &finding, km_point_figure(trials[i].point, metric));
    }
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_AUTO(km_trial_set) set = {0};
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &set.testbeds[0]));
    KM_TRY(add_curve(&set, study, "aes-gcm-encrypt", IN_FLIGHT));
    KM_TRY(add_curve(&set, study, "aes-gcm-encrypt", 1));
    KM_TRY(add_curve(&set, study, "ecdsa-sign", IN_FLIGHT));
    km_status status = km_trials_run(plan, set.trials, set.count);
    add_findings(study, set.trials, &km_metric_throughput, "AES at 64 in flight");
    add_findings(study, set.trials + KM_BENCH_FRONT_COUNT, &km_metric_p50, "median AES latency at 1 in flight");
    km_study_add_bars(study, km_metric_throughput.label, &km_metric_throughput);
    km_study_add_bars(study, km_metric_per_cpu_second.label, &km_metric_per_cpu_second);
    km_study_add_bars(study, km_metric_p50.label, &km_metric_p50);
    return status;
}

const km_experiment km_experiment_fronts = {
    .id = "fronts",
    .title = "Fronts",
    .about = "One operation a call on one worker, through libkeymill, unary gRPC (16 streams a connection) and Transit "
             "(one request a connection).",
    .run = run,
};
