// Efficiency on large payloads, where copying competes with encrypting.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

#include "bench/trials/baseline.h"

static const struct {
    size_t bytes, in_flight;
    const char *label;
} sizes[] = {
    {.bytes = KM_KIB(4), .in_flight = 256, .label = "4 KiB"},
    {.bytes = KM_KIB(64), .in_flight = 32, .label = "64 KiB"},
    {.bytes = KM_MIB(1), .in_flight = 4, .label = "1 MiB"},
};

static KM_RESULT run(const km_plan *plan, km_study *study) {
    static const km_metric efficiency = {"efficiency", "Efficiency on 1 MiB, against bare OpenSSL", KM_UNIT_SHARE,
                                         KM_BETTER_HIGHER};
    KM_AUTO(km_trial_set) set = {0};
    KM_AUTO_PTR(km_bare) bare = NULL;
    km_workload_spec spec = {.op = km_bench_op_named("aes-gcm-encrypt")};
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &set.testbeds[0]));
    KM_TRY(km_bare_new(spec.op, plan->fips, &bare));
    km_curve *curve = km_study_curve(study, spec.op->title);
    for (size_t i = 0; i < KM_COUNT(sizes); i++) {
        spec.payload_bytes = sizes[i].bytes;
        km_point *point = km_curve_point(curve, (double)sizes[i].bytes, "%s", sizes[i].label);
        KM_TRY(km_trial_set_add(&set, point, set.testbeds[0], &spec, sizes[i].in_flight));
        KM_TRY(km_trial_share_core(km_trial_set_last(&set), bare));
        km_trial_set_last(&set)->load.duration_us = 2 * plan->round_us;
    }
    km_status status = km_trials_run(plan, set.trials, set.count);
    const km_point *largest = km_trial_set_last(&set)->point;
    km_figure *finding = km_study_copy_finding(study, &efficiency, km_point_figure(largest, &km_metric_efficiency));
    finding->goal = 0.25;
    km_study_add_bars(study, "Efficiency against bare OpenSSL", &km_metric_efficiency);
    return status;
}

const km_experiment km_experiment_payloads = {
    .id = "payloads",
    .title = "Large payloads",
    .about = "AES encryption of large inputs per server CPU-second, against a bare OpenSSL loop on the worker's core "
             "at the same time.",
    .run = run,
};
