// What it costs to spread calls over many keys.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

enum { MANY_KEYS = 10000 };

static KM_RESULT run(const km_plan *plan, km_study *study) {
    static const km_metric kept = {"kept", "Throughput over 10,000 keys, against one key", KM_UNIT_SHARE,
                                   KM_BETTER_HIGHER};
    KM_AUTO(km_trial_set) set = {0};
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &set.testbeds[0]));
    km_workload_spec spec = {.op = km_bench_op_named("aes-gcm-encrypt"), .payload_bytes = KM_DEFAULT_PAYLOAD_BYTES};
    km_curve *curve = km_study_curve(study, spec.op->title);
    km_point *one = km_curve_point(curve, 1, "1 key"), *many = km_curve_point(curve, MANY_KEYS, "10,000 keys");
    KM_TRY(km_trial_set_add(&set, one, set.testbeds[0], &spec, 0));
    spec.keys = MANY_KEYS;
    KM_TRY(km_trial_set_add(&set, many, set.testbeds[0], &spec, 0));
    km_status status = km_trials_run(plan, set.trials, set.count);
    km_study_ratio(study, &kept, 0.7, km_point_figure(many, &km_metric_throughput),
                   km_point_figure(one, &km_metric_throughput));
    km_study_add_bars(study, km_metric_throughput.label, &km_metric_throughput);
    return status;
}

const km_experiment km_experiment_keys = {
    .id = "keys",
    .title = "Many keys",
    .about = "Each call picks one of 10,000 AES keys at random, so that the calls of a frame seldom share one.",
    .run = run,
};
