// How much useful work remains when ten times the peak is offered. The calling thread submits; replies are counted on
// libkeymill's threads.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

#include <stdlib.h>
#include <unistd.h>

#include "bench/process/interrupt.h"
#include "common/base/clock.h"
#include "common/base/memory.h"

// At ten times the peak the queue takes over half a second to fill, and nothing is refused before that.
enum { FACTOR = 10, MIN_ROUND_US = 3000000, TICK_US = 1000 };

static const km_metric offered = {"offered", "Offered load, against the peak", KM_UNIT_RATIO, KM_BETTER_HIGHER};
static const km_metric refused = {"refused", "Calls refused as overload", KM_UNIT_SHARE, KM_BETTER_LOWER};

typedef struct {
    double peak_rate; // Of the latest round.
    const km_workload *workload;
    km_recorder recorder;
    int64_t end_ns;
    double offered_factor;
    size_t sent;
    atomic_size_t refusals, replies;
} flood;

typedef struct {
    flood *owner;
    int64_t sent_ns;
} call;

// What is answered after the end, when the flood has stopped, is checked but not counted.
static void on_reply(void *context, const km_reply *reply) {
    const call *done = context;
    flood *self = done->owner;
    const km_load_case *sent = self->workload->cases;
    km_span output = km_secret_span(&reply->output);
    int64_t now_ns = km_now_ns();
    if (reply->status.code == KM_BUSY)
        self->refusals++;
    else if (reply->status.code != KM_OK)
        km_recorder_errors(&self->recorder, 1, &reply->status);
    else if (!km_workload_plausible(self->workload, sent, output))
        km_recorder_wrong_reply(&self->recorder);
    else if (now_ns < self->end_ns)
        km_recorder_reply(&self->recorder, done->sent_ns, now_ns, sent, output);
    self->replies++;
}

static void submit(flood *self, call *next) {
    *next = (call){self, km_now_ns()};
    km_status status = km_submit(self->workload->client, &self->workload->cases->request, on_reply, next);
    if (status.code != KM_OK) {
        km_recorder_errors(&self->recorder, 1, &status);
        self->replies++;
    }
}

static KM_RESULT drive_peak(const km_trial *trial, int64_t duration_us, km_load_result *result) {
    km_load_run(trial->workload, &(km_load_spec){.in_flight = trial->load.in_flight, .duration_us = duration_us},
                result);
    ((flood *)trial->context)->peak_rate = (double)result->ops / result->seconds;
    return KM_SUCCESS;
}

static KM_RESULT drive_flood(const km_trial *trial, int64_t duration_us, km_load_result *result) {
    flood *self = trial->context;
    double seconds = (double)duration_us / 1e6, rate = FACTOR * self->peak_rate;
    size_t total = (size_t)(rate * seconds) + 1;
    call *calls = km_alloc(total, sizeof *calls);
    self->workload = trial->workload;
    self->sent = 0;
    self->refusals = 0;
    self->replies = 0;

    km_recorder_start(&self->recorder, duration_us, trial->workload->spec.payload_bytes, result);
    self->end_ns = self->recorder.start_ns + duration_us * 1000;
    for (int64_t now_ns = km_now_ns(); now_ns < self->end_ns && !km_interrupted(); now_ns = km_now_ns()) {
        size_t due = (size_t)(rate * (double)(now_ns - self->recorder.start_ns) / 1e9);
        while (self->sent < KM_MIN(due, total))
            submit(self, &calls[self->sent++]);
        usleep(TICK_US);
    }

    // The callbacks use `calls`, so it must stay until the last of them has run.
    while (self->replies < self->sent)
        usleep(TICK_US);
    free(calls);
    km_recorder_finish(&self->recorder, trial->workload);
    result->seconds = seconds;
    result->cpu_seconds = 0; // It would include the wait for the queue to empty.
    self->offered_factor = (double)self->sent / seconds / self->peak_rate;
    return KM_SUCCESS;
}

static void record_flood(const km_trial *trial) {
    const flood *self = trial->context;
    km_point_add(trial->point, &offered, self->offered_factor);
    km_point_add(trial->point, &refused, (double)self->refusals / (double)self->sent);
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    static const km_metric kept = {"kept", "Useful throughput, against the peak", KM_UNIT_SHARE, KM_BETTER_HIGHER};
    KM_AUTO(km_trial_set) set = {0};
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &set.testbeds[0]));
    km_curve *curve = km_study_curve(study, km_bench_op_named("rsa-sign")->title);
    KM_TRY(km_trial_set_add_op(&set, km_curve_point(curve, 1, "Peak"), set.testbeds[0], "rsa-sign", 0));
    flood self = {0};
    km_trial *peak = km_trial_set_last(&set);
    peak->drive = drive_peak;
    peak->context = &self;
    // The peak comes first, so that even the flood's warm-up has a rate to multiply.
    km_trial trials[] = {*peak,
                         {.point = km_curve_point(curve, FACTOR, "Ten times the peak"),
                          .workload = peak->workload,
                          .load.duration_us = KM_MAX(plan->round_us, MIN_ROUND_US),
                          .drive = drive_flood,
                          .after = record_flood,
                          .context = &self}};
    km_status status = km_trials_run(plan, trials, KM_COUNT(trials));

    const km_point *flooded = trials[1].point;
    km_study_ratio(study, &kept, 0.8, km_point_figure(flooded, &km_metric_throughput),
                   km_point_figure(peak->point, &km_metric_throughput));
    km_study_copy_finding(study, &offered, km_point_figure(flooded, &offered));
    km_study_copy_finding(study, &refused, km_point_figure(flooded, &refused));
    km_study_add_bars(study, km_metric_throughput.label, &km_metric_throughput);
    return status;
}

const km_experiment km_experiment_overload = {
    .id = "overload",
    .title = "Ten times the load",
    .about = "RSA-2048 signatures on one worker, in a closed loop and then offered at ten times that rate. Only those "
             "that are answered while the flood lasts count, and a refusal is not an error.",
    .run = run,
};
