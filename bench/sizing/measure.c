// Two trials on one coordinator and one worker. A thread's CPU time for each call changes little when it has to share a
// core, so a small machine can size a large cluster.
#include "bench/sizing/measure.h"

#include <math.h>

#include "bench/experiments/trial_set.h"

// In microseconds: the median, over the rounds, of a busy share divided by that round's throughput.
static double cost_of(const km_point *point, const km_metric *busy) {
    const km_figure *shares = km_point_figure(point, busy), *rates = km_point_figure(point, &km_metric_throughput);
    km_figure costs = {0};
    for (size_t i = 0; shares && rates && i < KM_MIN(shares->count, rates->count); i++)
        km_figure_add(&costs, 1e6 * shares->rounds[i] / rates->rounds[i]);
    return km_figure_estimate(&costs).median;
}

static KM_RESULT conclude(const km_sizing_question *question, const km_point *point, km_sizing_case *out) {
    km_call_cost cost = {
        .worker = cost_of(point, &km_metric_worker_busy),
        .fronts = cost_of(point, &km_metric_all_fronts_busy),
        .loop = cost_of(point, &km_metric_loop_thread_busy),
        .link = cost_of(point, &km_metric_link_thread_busy),
        .background = cost_of(point, &km_metric_background_thread_busy),
        .coordinator = cost_of(point, &km_metric_coordinator_busy),
    };
    if (isnan(cost.fronts) || isnan(cost.loop))
        return km_fail(KM_UNSUPPORTED, "cannot read the CPU time of the coordinator's threads; that needs a kernel "
                                       "with /proc/PID/task/TID/schedstat, and a /proc without hidepid");
    *out = (km_sizing_case){.rate = km_point_median(point, &km_metric_throughput),
                            .cost = cost,
                            .size = km_cluster_size_for(&cost, question->rate, question->utilization)};
    return KM_SUCCESS;
}

km_status km_sizing_measure(const km_sizing_question *question, km_results *results, km_sizing_answer *out) {
    KM_AUTO(km_trial_set) set = {0};
    KM_TRY(km_testbed_start(&(km_testbed_spec){0}, &set.testbeds[0]));
    km_server_group_spec group = {.base = set.testbeds[0],
                                  .coordinators = 1,
                                  .workers = 1,
                                  .front_threads = KM_SIZING_FRONT_THREADS,
                                  .audit = question->audit,
                                  .tls = question->tls,
                                  .fips = question->plan.fips};
    KM_TRY(km_server_group_start(&group, &set.testbeds[1]));

    km_curve *curve = km_study_curve(km_results_study(results, "size", "Size", ""), question->front->label);
    const size_t depths[] = {question->in_flight, 1};
    for (size_t i = 0; i < KM_COUNT(depths); i++) {
        km_point *point = km_curve_point(curve, (double)depths[i], "%zu in flight", depths[i]);
        KM_TRY(km_trial_set_add(&set, point, set.testbeds[1], &question->workload, depths[i]));
        KM_TRY(km_trial_use_front(km_trial_set_last(&set), question->front));
    }
    KM_TRY(km_trials_run(&question->plan, set.trials, set.count));
    KM_TRY(conclude(question, set.trials[0].point, &out->loaded));
    return conclude(question, set.trials[1].point, &out->one_at_a_time);
}
