// Running trials in turns, and turning each round into figures.
#include "bench/trials/trial.h"

#include <math.h>
#include <stdio.h>

#include "bench/process/interrupt.h"
#include "bench/process/progress.h"
#include "bench/testbed/machine.h"
#include "bench/testbed/resource_usage.h"
#include "common/system/process.h"

enum { WARM_UP_DIVISOR = 3 };

static void record_load(km_point *point, const km_load_result *result) {
    km_arena *arena = point->study->arena;
    km_point_add(point, &km_metric_throughput, (double)result->ops / result->seconds);
    km_point_add(point, &km_metric_errors, (double)result->errors);
    if (result->errors > 0 && !point->first_error)
        point->first_error = km_results_text(arena, result->first_error.message);
    if (km_histogram_total(&result->latency) > 0) {
        km_point_add(point, &km_metric_p50, km_histogram_percentile_us(&result->latency, 50));
        km_point_add(point, &km_metric_p90, km_histogram_percentile_us(&result->latency, 90));
        km_point_add(point, &km_metric_p99, km_histogram_percentile_us(&result->latency, 99));
        km_point_add(point, &km_metric_p999, km_histogram_percentile_us(&result->latency, 99.9));
        if (!point->latency)
            point->latency = KM_ARENA_NEW(arena, km_histogram, 1);
        km_histogram_merge(point->latency, &result->latency);
    }
    if (result->cpu_seconds > 0) {
        km_point_add(point, &km_metric_generator_cpu, result->cpu_seconds);
        km_point_add(point, &km_metric_generator_busy, result->cpu_seconds / result->seconds);
        km_point_add(point, &km_metric_generator_memory, (double)km_process_resident_bytes());
    }
}

static void record_usage(km_point *point, const km_load_result *result, const km_resource_usage *before,
                         const km_resource_usage *after) {
    static const struct {
        const km_metric *cpu, *busy, *memory;
    } metrics[KM_SERVER_ROLE_COUNT] = {
        [KM_SERVER_COORDINATOR] = {&km_metric_coordinator_cpu, &km_metric_coordinator_busy,
                                   &km_metric_coordinator_memory},
        [KM_SERVER_WORKER] = {&km_metric_worker_cpu, &km_metric_worker_busy, &km_metric_worker_memory},
    };
    // If a process joined or left, the difference would include all the CPU time that it has ever used.
    for (size_t role = 0; role < KM_SERVER_ROLE_COUNT; role++)
        if (before->roles[role].processes != after->roles[role].processes)
            return;

    double total = 0;
    for (size_t role = 0; role < KM_SERVER_ROLE_COUNT; role++) {
        if (after->roles[role].processes == 0)
            continue;
        double cpu_seconds = after->roles[role].cpu_seconds - before->roles[role].cpu_seconds;
        total += cpu_seconds;
        km_point_add(point, metrics[role].cpu, cpu_seconds);
        km_point_add(point, metrics[role].busy, cpu_seconds / result->seconds / (double)after->roles[role].processes);
        km_point_add(point, metrics[role].memory, after->roles[role].resident_bytes);
    }
    km_point_add(point, &km_metric_per_cpu_second, (double)result->ops / total);
    if (after->dispatched > before->dispatched)
        km_point_add(point, &km_metric_queue_wait,
                     (after->queue_wait_us - before->queue_wait_us) / (after->dispatched - before->dispatched));
}

static void record_threads(km_point *point, const km_load_result *result, const km_thread_usage *before,
                           const km_thread_usage *after) {
    static const km_metric *const metrics[KM_THREAD_KIND_COUNT] = {
        [KM_THREAD_FRONT] = &km_metric_front_thread_busy,
        [KM_THREAD_LOOP] = &km_metric_loop_thread_busy,
        [KM_THREAD_LINK] = &km_metric_link_thread_busy,
        [KM_THREAD_BACKGROUND] = &km_metric_background_thread_busy,
        [KM_THREAD_GENERATOR] = &km_metric_generator_thread_busy,
    };
    double coordinator_seconds = NAN;
    for (km_thread_kind kind = 0; kind < KM_THREAD_KIND_COUNT; kind++) {
        km_thread_times times = km_thread_usage_between(before, after, kind);
        bool generator_is_another_program = kind == KM_THREAD_GENERATOR && result->cpu_seconds <= 0;
        if (isnan(times.busiest) || generator_is_another_program)
            continue;
        km_point_add(point, metrics[kind], times.busiest / result->seconds);
        if (kind == KM_THREAD_FRONT)
            km_point_add(point, &km_metric_all_fronts_busy, times.total / result->seconds);
        if (kind != KM_THREAD_GENERATOR)
            coordinator_seconds = fmax(coordinator_seconds, times.busiest);
    }
    if (!isnan(coordinator_seconds))
        km_point_add(point, &km_metric_coordinator_thread_busy, coordinator_seconds / result->seconds);
}

static KM_RESULT drive(const km_trial *trial, int64_t duration_us, km_load_result *result) {
    memset(result, 0, sizeof *result);
    if (trial->drive) {
        KM_TRY(trial->drive(trial, duration_us, result));
    } else {
        km_load_spec spec = trial->load;
        spec.duration_us = duration_us;
        km_load_run(trial->workload, &spec, result);
    }
    KM_TRY(km_interrupt_check());
    if (result->ops == 0 && result->errors > 0)
        return km_fail(result->first_error.code, "every call failed: %s", result->first_error.message);
    return KM_SUCCESS;
}

static void record_machine(const km_trial *trial, const km_load_result *result, const km_resource_usage *before,
                           const km_resource_usage *after, double idle_seconds) {
    double core_seconds = result->seconds * (double)km_machine_cores();
    double busy = fmax(0, 1 - idle_seconds / core_seconds);
    km_point_add(trial->point, &km_metric_machine_busy, busy);
    if (trial->testbed->remote || result->cpu_seconds <= 0)
        return;

    double own_seconds = result->cpu_seconds;
    for (size_t role = 0; role < KM_SERVER_ROLE_COUNT; role++)
        own_seconds += after->roles[role].cpu_seconds - before->roles[role].cpu_seconds;
    km_point_add(trial->point, &km_metric_others_busy, fmax(0, busy - own_seconds / core_seconds));
}

static KM_RESULT run_round(const km_trial *trial, int64_t duration_us) {
    km_resource_usage before = {0}, after = {0};
    km_load_result result;
    if (trial->testbed)
        KM_TRY(km_resource_usage_read(trial->testbed, &before));
    double idle_seconds = km_machine_idle_seconds();
    KM_TRY(drive(trial, duration_us, &result));
    idle_seconds = km_machine_idle_seconds() - idle_seconds;
    if (trial->testbed)
        KM_TRY(km_resource_usage_read(trial->testbed, &after));

    record_load(trial->point, &result);
    if (trial->testbed) {
        record_usage(trial->point, &result, &before, &after);
        record_threads(trial->point, &result, &before.threads, &after.threads);
        record_machine(trial, &result, &before, &after, idle_seconds);
    }
    if (trial->after)
        trial->after(trial);
    return KM_SUCCESS;
}

static int64_t round_us(const km_plan *plan, const km_trial *trial) {
    return trial->load.duration_us > 0 ? trial->load.duration_us : plan->round_us;
}

static KM_RESULT begin_turn(const km_trial *trial, int64_t duration_us) {
    char what[128];
    snprintf(what, sizeof what, "%s: %s", trial->point->study->id, trial->point->label);
    km_progress_step(what, duration_us);
    KM_TRY(km_interrupt_check());
    return trial->before ? trial->before(trial) : KM_SUCCESS;
}

int64_t km_trials_planned_us(const km_plan *plan, const km_trial *trials, size_t count) {
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += round_us(plan, &trials[i]) * (int64_t)plan->rounds + round_us(plan, &trials[i]) / WARM_UP_DIVISOR;
    return total;
}

km_status km_trials_continue(const km_plan *plan, const km_trial *trials, size_t count) {
    for (size_t i = 0; i < count; i++) {
        km_load_result unused;
        int64_t duration_us = round_us(plan, &trials[i]) / WARM_UP_DIVISOR;
        KM_TRY(begin_turn(&trials[i], duration_us));
        KM_TRY(drive(&trials[i], duration_us, &unused));
    }

    for (size_t round = 0; round < plan->rounds; round++) {
        for (size_t i = 0; i < count; i++) {
            bool backwards = round % 2 == 1;
            const km_trial *trial = &trials[backwards ? count - 1 - i : i];
            KM_TRY(begin_turn(trial, round_us(plan, trial)));
            KM_TRY(run_round(trial, round_us(plan, trial)));
        }
    }
    return KM_SUCCESS;
}

km_status km_trials_run(const km_plan *plan, const km_trial *trials, size_t count) {
    km_progress_start(km_trials_planned_us(plan, trials, count));
    return km_trials_continue(plan, trials, count);
}

km_chart *km_curve_add_scaling(km_curve *curve, const char *x_label) {
    const km_point *first = curve->points;
    const km_figure *base = first ? km_point_figure(first, &km_metric_throughput) : NULL;
    KM_EACH(point, curve->points) {
        const km_figure *own = km_point_figure(point, &km_metric_throughput);
        for (size_t i = 0; base && own && i < KM_MIN(base->count, own->count); i++) {
            km_point_add(point, &km_metric_speed_up, own->rounds[i] / base->rounds[i]);
            km_point_add(point, &km_metric_ideal, base->rounds[i] * point->x / first->x);
        }
    }
    if (!x_label)
        return NULL;
    km_arena *arena = curve->study->arena;
    km_chart *chart = km_study_chart(curve->study, km_arena_printf(arena, "Throughput: %s", curve->name), x_label);
    km_chart_line(chart, curve, &km_metric_throughput, "Keymill");
    km_chart_line(chart, curve, &km_metric_ideal, "Ideal")->style = KM_LINE_REFERENCE;
    return chart;
}
