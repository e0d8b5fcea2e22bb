// Measuring each front on coordinators with more and more front threads.
#include "bench/sweep/front_threads.h"

#include "bench/sweep/verdict.h"
#include "bench/testbed/machine.h"
#include "bench/trials/front.h"

enum { MIN_IN_FLIGHT = 64 };

typedef struct {
    km_workload *workloads[KM_MAX_SWEEP_VALUES];
    km_curve *curves[KM_BENCH_FRONT_COUNT];
    km_trial trials[KM_BENCH_FRONT_COUNT * KM_MAX_SWEEP_VALUES];
    size_t trial_count;
} thread_sweep;

static void thread_sweep_free(thread_sweep *self) {
    for (size_t i = 0; i < KM_MAX_SWEEP_VALUES; i++)
        km_workload_free(&self->workloads[i]);
}

static KM_RESULT add_curve(thread_sweep *self, const km_sizes *counts, size_t front, km_testbed *const *testbeds,
                           km_study *study) {
    // A connection stays on one thread, so even the most threads must get one each.
    size_t in_flight = KM_MAX(MIN_IN_FLIGHT, KM_CALLS_PER_CONNECTION * counts->values[counts->count - 1]);
    size_t workers = km_testbed_count(testbeds[0], KM_SERVER_WORKER);
    self->curves[front] = km_study_curve(study, km_arena_printf(study->arena, "%s, %zu in flight, %zu worker%s",
                                                                km_bench_fronts[front].label, in_flight, workers,
                                                                workers == 1 ? "" : "s"));
    for (size_t i = 0; i < counts->count; i++) {
        size_t threads = counts->values[i];
        km_point *point = km_curve_point(self->curves[front], (double)threads, "%zu front thread%s", threads,
                                         threads == 1 ? "" : "s");
        size_t loops = threads == 1 ? 1 : threads + 1;
        if (workers + loops > km_machine_cores())
            point->marks = KM_MARK_OVERSUBSCRIBED;
        km_trial *trial = &self->trials[self->trial_count++];
        *trial = (km_trial){
            .point = point, .testbed = testbeds[i], .workload = self->workloads[i], .load.in_flight = in_flight};
        KM_TRY(km_trial_use_front(trial, &km_bench_fronts[front]));
    }
    return KM_SUCCESS;
}

// The rate at which the coordinator's busiest thread would be full. It needs no more cores than this machine has.
static const km_metric ceiling = {"coordinator_ceiling_ops_per_second", "Coordinator's ceiling", KM_UNIT_PER_SECOND,
                                  KM_BETTER_NEITHER};

static void add_ceiling(km_point *point) {
    const km_figure *rate = km_point_figure(point, &km_metric_throughput);
    const km_figure *busy = km_point_figure(point, &km_metric_coordinator_thread_busy);
    for (size_t i = 0; rate && busy && i < KM_MIN(rate->count, busy->count); i++)
        km_point_add(point, &ceiling, rate->rounds[i] / busy->rounds[i])->marks = KM_MARK_PROJECTED;
}

static void conclude_curve(km_curve *curve, const km_bench_front *front) {
    km_study *study = curve->study;
    const km_point *first = curve->points, *last = first;
    KM_EACH(point, curve->points) {
        add_ceiling(point);
        last = point;
    }
    km_curve_add_scaling(curve, NULL);
    km_curve_judge(curve);

    const char *name = km_arena_printf(study->arena, "%s_front_threads_%.0f_over_%.0f", front->id, last->x, first->x);
    const char *label = km_arena_printf(study->arena, "%s: %s over %.0f", front->label, last->label, first->x);
    km_metric measured = {name, label, KM_UNIT_RATIO, KM_BETTER_HIGHER};
    km_study_copy_finding(study, &measured, km_point_figure(last, &km_metric_speed_up))->marks = last->marks;
    km_metric projected = {km_arena_printf(study->arena, "%s_projected", name),
                           km_arena_printf(study->arena, "%s, with cores and workers enough", label), KM_UNIT_RATIO,
                           KM_BETTER_NEITHER};
    km_study_ratio(study, &projected, 0, km_point_figure(last, &ceiling), km_point_figure(first, &ceiling))->marks =
        KM_MARK_PROJECTED;
}

static void add_chart(const thread_sweep *self, km_study *study, const char *title, const km_metric *metric,
                      km_line_style style) {
    km_chart *chart = km_study_chart(study, title, "Front threads");
    chart->log_x = true;
    for (size_t front = 0; front < KM_BENCH_FRONT_COUNT; front++)
        km_chart_line(chart, self->curves[front], metric, km_bench_fronts[front].label)->style = style;
}

km_status km_sweep_front_threads(const km_sweep *sweep, const km_bench_op *op, km_testbed *const *testbeds,
                                 km_study *study) {
    KM_AUTO(thread_sweep) self = {0};
    km_workload_spec spec = {.op = op, .payload_bytes = sweep->payload_bytes.values[0]};
    for (size_t i = 0; i < sweep->front_threads.count; i++)
        KM_TRY(km_workload_prepare(testbeds[i]->client, &spec, &self.workloads[i]));
    for (size_t front = 0; front < KM_BENCH_FRONT_COUNT; front++)
        KM_TRY(add_curve(&self, &sweep->front_threads, front, testbeds, study));

    km_status status = km_trials_continue(&sweep->plan, self.trials, self.trial_count);
    for (size_t front = 0; front < KM_BENCH_FRONT_COUNT; front++)
        conclude_curve(self.curves[front], &km_bench_fronts[front]);
    add_chart(&self, study, "Throughput by front threads", &km_metric_throughput, KM_LINE_MEASURED);
    add_chart(&self, study, "The rate that would fill the coordinator's busiest thread", &ceiling, KM_LINE_REFERENCE);
    return status;
}
