// Running a sweep. Every cluster runs from start to end, so that worker counts can take turns within a round; an idle
// one costs next to nothing.
#include "bench/sweep/sweep.h"

#include <math.h>
#include <stdlib.h>

#include "bench/process/progress.h"
#include "bench/profile/perf.h"
#include "bench/report/format.h"
#include "bench/sweep/front_threads.h"
#include "bench/sweep/grid.h"
#include "bench/testbed/machine.h"
#include "bench/trials/baseline.h"
#include "bench/trials/front.h"
#include "common/formats/json.h"

// Efficiency is the headline, so its rounds are longer.
enum { EFFICIENCY_ROUND_FACTOR = 3, FIGURES_A_POINT = 30, VALUES_A_FIGURE = 10 };
enum { MAX_TRIALS = 3 * KM_MAX_SWEEP_VALUES * KM_MAX_SWEEP_VALUES + 1 };

static const double offered_shares[] = {0.1, 0.3, 0.5, 0.7, 0.9};

typedef struct {
    const km_sweep *sweep;
    km_sizes workers;
    km_testbed *testbeds[KM_MAX_SWEEP_VALUES];
    km_testbed *by_front_threads[KM_MAX_SWEEP_VALUES]; // The first is one of `testbeds`. All NULL unless they vary.
    bool cannot_profile;
} cluster_set;

// One operation's part of the sweep.
typedef struct {
    cluster_set *clusters;
    const km_bench_op *op;
    km_bare *bare;
    km_workload *workloads[KM_MAX_SWEEP_VALUES][KM_MAX_SWEEP_VALUES]; // By payload, then by testbed.
    km_grid grid;
    km_trial *trials;
    size_t trial_count;
    const km_trial *main_trials; // One for each testbed.
} op_sweep;

static void cluster_set_free(cluster_set *self) {
    km_progress_say("stopping the clusters");
    for (size_t i = 0; i < KM_MAX_SWEEP_VALUES; i++)
        km_testbed_free(&self->testbeds[i]);
    for (size_t i = 1; i < KM_MAX_SWEEP_VALUES; i++)
        km_testbed_free(&self->by_front_threads[i]);
}

static void op_sweep_free(op_sweep *self) {
    for (size_t payload = 0; payload < KM_MAX_SWEEP_VALUES; payload++)
        for (size_t testbed = 0; testbed < KM_MAX_SWEEP_VALUES; testbed++)
            km_workload_free(&self->workloads[payload][testbed]);
    km_bare_free(&self->bare);
    free(self->trials);
}

static size_t payload_count(const km_sweep *sweep, const km_bench_op *op) {
    return op->payload_matters ? sweep->payload_bytes.count : 1;
}

static size_t point_count(const km_sweep *sweep, const km_bench_op *op, size_t testbeds) {
    size_t curves = sweep->in_flight.count + 2 * payload_count(sweep, op) - 1;
    size_t by_front_threads = sweep->front_threads.count > 1 ? KM_BENCH_FRONT_COUNT * sweep->front_threads.count : 0;
    return curves * testbeds + by_front_threads + EFFICIENCY_ROUND_FACTOR +
           (sweep->open_loop ? KM_COUNT(offered_shares) : 0);
}

km_status km_sweep_check(const km_sweep *sweep) {
    size_t points = 0;
    for (size_t i = 0; i < sweep->op_count; i++) {
        const km_bench_op *op = sweep->ops[i];
        if (sweep->payload_bytes.values[0] > op->max_payload_bytes)
            return km_fail(KM_INVALID, "%s takes at most %zu bytes; add a smaller --payload, or leave it out of --ops",
                           op->name, op->max_payload_bytes);
        if (sweep->front_threads.count > 1 && km_bench_op_gives_secret(op))
            return km_fail(KM_INVALID, "Transit has no route for %s, so --front-threads takes only one value with it",
                           op->name);
        points += point_count(sweep, op, sweep->workers.count);
    }
    size_t most = (size_t)KM_JSON_MAX_VALUES / FIGURES_A_POINT / (sweep->plan.rounds + VALUES_A_FIGURE);
    if (points > most)
        return km_fail(KM_INVALID,
                       "this sweep has %zu points, and results.json holds %zu at %zu rounds; split it by --ops", points,
                       most, sweep->plan.rounds);
    return KM_SUCCESS;
}

static km_point *add_point(const op_sweep *self, km_curve *curve, size_t testbed, const char *noun) {
    size_t count = self->clusters->workers.values[testbed];
    km_point *point = km_curve_point(curve, (double)count, "%zu %s%s", count, noun, count == 1 ? "" : "s");
    if (count > km_machine_cores() && !self->clusters->sweep->plan.existing)
        point->marks = KM_MARK_OVERSUBSCRIBED;
    return point;
}

static km_curve *add_curve(op_sweep *self, size_t in_flight, size_t payload) {
    const cluster_set *clusters = self->clusters;
    size_t bytes = clusters->sweep->payload_bytes.values[payload];
    km_study *study = self->grid.study;
    km_curve *curve = km_study_curve(study, km_arena_printf(study->arena, "%zu in flight, %s", in_flight,
                                                            km_format_value(KM_UNIT_BYTES, (double)bytes).text));
    for (size_t testbed = 0; testbed < clusters->workers.count; testbed++)
        self->trials[self->trial_count++] = (km_trial){.point = add_point(self, curve, testbed, "worker"),
                                                       .testbed = clusters->testbeds[testbed],
                                                       .workload = self->workloads[payload][testbed],
                                                       .load.in_flight = in_flight};
    return curve;
}

static void add_bare_curve(op_sweep *self, size_t payload) {
    size_t bytes = self->clusters->sweep->payload_bytes.values[payload];
    km_study *study = self->grid.study;
    km_curve *curve = km_study_curve(
        study, km_arena_printf(study->arena, "Bare OpenSSL, %s", km_format_value(KM_UNIT_BYTES, (double)bytes).text));
    for (size_t testbed = 0; testbed < self->clusters->workers.count; testbed++)
        self->trials[self->trial_count++] = km_bare_trial(add_point(self, curve, testbed, "loop"), self->bare, bytes);
    self->grid.bare[payload] = curve;
}

// The main curve has the fewest calls in flight that saturate a worker. The bare loops take their turn right after it.
static void add_trials(op_sweep *self) {
    const km_sweep *sweep = self->clusters->sweep;
    km_grid *grid = &self->grid;
    for (size_t i = 0; i < grid->depth_count; i++) {
        size_t in_flight = sweep->in_flight.values[i];
        const km_trial *first = &self->trials[self->trial_count];
        grid->by_depth[i] = add_curve(self, in_flight, 0);
        if (!self->main_trials && (in_flight >= self->op->saturating_in_flight || i + 1 == grid->depth_count)) {
            self->main_trials = first;
            grid->by_payload[0] = grid->by_depth[i];
            add_bare_curve(self, 0);
        }
    }
    for (size_t i = 1; self->main_trials && i < grid->payload_count; i++) {
        size_t fitting = KM_MAX_BYTES_IN_FLIGHT / sweep->payload_bytes.values[i];
        grid->by_payload[i] = add_curve(self, KM_MIN(self->main_trials->load.in_flight, fitting), i);
        add_bare_curve(self, i);
    }
}

static KM_RESULT add_efficiency_trial(op_sweep *self) {
    const km_plan *plan = &self->clusters->sweep->plan;
    if (plan->existing)
        km_study_note(self->grid.study,
                      "The bare loop ran on the bench's host. Efficiency, and how busy the cores are, "
                      "describe the cluster only if it runs on the same kind of machine.");
    if (plan->existing || self->clusters->workers.values[0] != 1)
        return KM_SUCCESS;

    km_curve *curve = km_study_curve(self->grid.study, "Beside a bare loop on the worker's core");
    km_trial *trial = &self->trials[self->trial_count++];
    *trial = self->main_trials[0];
    trial->point = add_point(self, curve, 0, "worker");
    self->grid.efficiency = trial->point;
    trial->load.duration_us = EFFICIENCY_ROUND_FACTOR * plan->round_us;
    return km_trial_share_core(trial, self->bare);
}

static KM_RESULT run_open_loop(op_sweep *self) {
    const km_point *best = km_grid_best_point(&self->grid);
    const km_trial *closed = self->main_trials;
    while (closed->point != best)
        closed++;
    km_study *study = self->grid.study;
    self->grid.open_loop = km_study_curve(study, km_arena_printf(study->arena, "Open loop, %s", best->label));
    self->grid.open_loop->marks = best->marks;

    km_trial trials[KM_COUNT(offered_shares)];
    for (size_t i = 0; i < KM_COUNT(trials); i++) {
        double rate = ceil(offered_shares[i] * km_point_median(best, &km_metric_throughput));
        trials[i] = *closed;
        trials[i].point = km_curve_point(self->grid.open_loop, rate, "%.0f%% of the peak", offered_shares[i] * 100);
        size_t fitting = KM_MAX_BYTES_IN_FLIGHT / (closed->workload->spec.payload_bytes + 1) + 1;
        trials[i].load = (km_load_spec){.in_flight = KM_MIN(KM_OPEN_LOOP_IN_FLIGHT, fitting), .rate = rate};
    }
    return km_trials_continue(&self->clusters->sweep->plan, trials, KM_COUNT(trials));
}

static KM_RESULT run_profiles(op_sweep *self) {
    cluster_set *clusters = self->clusters;
    for (size_t testbed = 0; testbed < clusters->workers.count && !clusters->cannot_profile; testbed++) {
        km_progress_step("recording a profile", 2 * clusters->sweep->profile_us);
        km_status status = km_perf_profile(&self->main_trials[testbed], clusters->sweep->profile_us);
        if (status.code != KM_UNSUPPORTED) {
            KM_TRY(status);
            continue;
        }
        clusters->cannot_profile = true;
        km_progress_warn("going on without flamegraphs: %s", status.message);
        km_study_note(self->grid.study, "There are no flamegraphs: %s.", status.message);
    }
    return KM_SUCCESS;
}

static KM_RESULT prepare(op_sweep *self) {
    const km_sweep *sweep = self->clusters->sweep;
    km_progress_say("making keys");
    KM_TRY(km_bare_new(self->op, sweep->plan.fips, &self->bare));
    for (size_t payload = 0; payload < self->grid.payload_count; payload++) {
        km_workload_spec spec = {.op = self->op, .payload_bytes = sweep->payload_bytes.values[payload]};
        for (size_t testbed = 0; testbed < self->clusters->workers.count; testbed++)
            KM_TRY(km_workload_prepare(self->clusters->testbeds[testbed]->client, &spec,
                                       &self->workloads[payload][testbed]));
    }
    return KM_SUCCESS;
}

static KM_RESULT measure(op_sweep *self) {
    const km_sweep *sweep = self->clusters->sweep;
    KM_TRY(add_efficiency_trial(self));
    KM_TRY(km_trials_continue(&sweep->plan, self->trials, self->trial_count));
    if (sweep->open_loop)
        KM_TRY(run_open_loop(self));
    return sweep->profile_us > 0 ? run_profiles(self) : KM_SUCCESS;
}

static KM_RESULT sweep_op(cluster_set *clusters, const km_bench_op *op, km_results *results) {
    const km_sweep *sweep = clusters->sweep;
    KM_AUTO(op_sweep) self = {.clusters = clusters, .op = op, .trials = km_alloc(MAX_TRIALS, sizeof(km_trial))};
    self.grid = (km_grid){.depth_count = sweep->in_flight.count, .payload_count = payload_count(sweep, op)};
    KM_TRY(prepare(&self));
    self.grid.study = km_results_study(results, op->name, op->title,
                                       "One operation a call through libkeymill, with authentication and policy on "
                                       "and replies checked.");
    add_trials(&self);
    if (!self.main_trials)
        km_panic("a sweep has no number of requests in flight");
    km_status status = measure(&self);
    km_grid_conclude(&self.grid);
    if (status.code == KM_OK && clusters->by_front_threads[0])
        status = km_sweep_front_threads(sweep, op, clusters->by_front_threads, self.grid.study);
    if (status.code != KM_OK)
        self.grid.study->not_run = km_results_text(&results->arena, status.message);
    return status;
}

// `workers` and `threads` are places in the sweep's lists.
static KM_RESULT start_cluster(const cluster_set *self, size_t workers, size_t threads, km_testbed **out) {
    km_testbed_spec spec = {.workers = self->workers.values[workers],
                            .front_threads = self->sweep->front_threads.values[threads],
                            .fips = self->sweep->plan.fips};
    return km_testbed_start(&spec, out);
}

// They get the most workers that leave a core for each front thread, the pipeline's loop and the load generator.
static KM_RESULT start_front_thread_clusters(cluster_set *self) {
    const km_sizes *threads = &self->sweep->front_threads;
    size_t other_cores = threads->values[threads->count - 1] + 2, workers = self->workers.count - 1;
    while (workers > 0 && self->workers.values[workers] + other_cores > km_machine_cores())
        workers--;
    self->by_front_threads[0] = self->testbeds[workers];
    for (size_t i = 1; i < threads->count; i++)
        KM_TRY(start_cluster(self, workers, i, &self->by_front_threads[i]));
    return KM_SUCCESS;
}

static KM_RESULT start_clusters(cluster_set *self) {
    const km_plan *plan = &self->sweep->plan;
    if (plan->existing) {
        KM_TRY(km_testbed_attach(&self->testbeds[0]));
        self->workers = (km_sizes){{km_testbed_count(self->testbeds[0], KM_SERVER_WORKER)}, 1};
        return self->workers.values[0] > 0 ? KM_SUCCESS : km_fail(KM_UNAVAILABLE, "the cluster has no workers");
    }
    self->workers = self->sweep->workers;
    for (size_t i = 0; i < self->workers.count; i++)
        KM_TRY(start_cluster(self, i, 0, &self->testbeds[i]));
    return self->sweep->front_threads.count > 1 ? start_front_thread_clusters(self) : KM_SUCCESS;
}

km_status km_sweep_run(const km_sweep *sweep, km_results *results) {
    KM_AUTO(cluster_set) clusters = {.sweep = sweep};
    KM_TRY(start_clusters(&clusters));
    if (sweep->front_threads.count > 0)
        km_results_fact(results, "Front threads",
                        km_arena_printf(&results->arena, "%zu", sweep->front_threads.values[0]));

    int64_t planned_us = 0;
    for (size_t i = 0; i < sweep->op_count; i++)
        planned_us += km_trials_planned_us(&sweep->plan, &(km_trial){0}, 1) *
                          (int64_t)point_count(sweep, sweep->ops[i], clusters.workers.count) +
                      2 * sweep->profile_us * (int64_t)clusters.workers.count;
    km_progress_start(planned_us);
    for (size_t i = 0; i < sweep->op_count; i++)
        KM_TRY(sweep_op(&clusters, sweep->ops[i], results));
    return KM_SUCCESS;
}
