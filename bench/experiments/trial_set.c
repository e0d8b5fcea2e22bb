#include "bench/experiments/trial_set.h"

#include "bench/process/progress.h"

void km_trial_set_free(km_trial_set *set) {
    for (size_t i = 0; i < KM_TRIAL_SET_CAPACITY; i++)
        km_workload_free(&set->workloads[i]);
    km_progress_say("stopping the clusters");
    for (size_t i = KM_TRIAL_SET_CAPACITY; i-- > 0;)
        km_testbed_free(&set->testbeds[i]);
    km_network_free(&set->network);
}

km_status km_trial_set_add(km_trial_set *set, km_point *point, km_testbed *testbed, const km_workload_spec *spec,
                           size_t in_flight) {
    if (set->count == KM_TRIAL_SET_CAPACITY)
        km_panic("an experiment has too many trials");
    km_progress_say("making keys");
    KM_TRY(km_workload_prepare(testbed->client, spec, &set->workloads[set->count]));
    set->trials[set->count] = (km_trial){.point = point,
                                         .testbed = testbed,
                                         .workload = set->workloads[set->count],
                                         .load.in_flight = in_flight ? in_flight : spec->op->saturating_in_flight};
    set->count++;
    return KM_SUCCESS;
}

km_status km_trial_set_add_op(km_trial_set *set, km_point *point, km_testbed *testbed, const char *op,
                              size_t in_flight) {
    km_workload_spec spec = {.op = km_bench_op_named(op), .payload_bytes = KM_DEFAULT_PAYLOAD_BYTES};
    return km_trial_set_add(set, point, testbed, &spec, in_flight);
}

km_trial *km_trial_set_last(km_trial_set *set) {
    return &set->trials[set->count - 1];
}

void km_study_add_bars(km_study *study, const char *title, const km_metric *metric) {
    km_chart *chart = km_study_chart(study, title, NULL);
    KM_EACH(curve, study->curves) {
        km_chart_line(chart, curve, metric, NULL);
    }
}

km_status km_trial_set_measure_overhead(km_trial_set *set, const km_plan *plan, km_study *study,
                                        const km_protection *protection) {
    static const char *const ops[] = {"aes-gcm-encrypt", "ecdsa-sign"};
    for (size_t i = 0; i < KM_COUNT(ops); i++) {
        km_curve *curve = km_study_curve(study, km_bench_op_named(ops[i])->title);
        KM_TRY(km_trial_set_add_op(set, km_curve_point(curve, 0, "%s", protection->without_label), protection->without,
                                   ops[i], 0));
        KM_TRY(km_trial_set_add_op(set, km_curve_point(curve, 1, "%s", protection->with_label), protection->with,
                                   ops[i], 0));
    }
    km_plan finer = *plan;
    finer.rounds = KM_MIN(3 * plan->rounds, KM_MAX_ROUNDS);
    finer.round_us = plan->round_us / 2;
    km_study_note(
        study,
        "A cost of a few percent is less than a machine drifts, so the two sides took turns in %zu rounds of %g s.",
        finer.rounds, (double)finer.round_us / 1e6);
    km_status status = km_trials_run(&finer, set->trials, set->count);

    for (size_t i = 0; i < KM_COUNT(ops); i++) {
        const km_point *without = set->trials[2 * i].point, *with = without->next;
        km_metric kept = {
            km_arena_printf(study->arena, "kept_%s", ops[i]),
            km_arena_printf(study->arena, "%s: speed per CPU-second that remains", km_bench_op_named(ops[i])->title),
            KM_UNIT_SHARE, KM_BETTER_HIGHER};
        km_study_ratio(study, &kept, protection->goal, km_point_figure(with, &km_metric_per_cpu_second),
                       km_point_figure(without, &km_metric_per_cpu_second));
    }
    km_study_add_bars(study, km_metric_per_cpu_second.label, &km_metric_per_cpu_second);
    km_study_add_bars(study, km_metric_throughput.label, &km_metric_throughput);
    return status;
}
