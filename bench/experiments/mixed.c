// Whether cheap calls stay quick while costly ones saturate the workers. The costly ones come from threads of their
// own, through a second client.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

#include <stdio.h>

#include "bench/process/interrupt.h"
#include "bench/trials/baseline.h"
#include "common/base/limits.h"
#include "common/base/thread.h"

enum { LIGHT_RATE = 500, ROUND_FACTOR = 3, RAMP_UP_US = 300000, KEY_THREADS = 2 };

typedef struct {
    km_client *client;
    km_workload *signing;
    km_load_spec load;
    km_load_result signed_result;
    atomic_bool stop;
    atomic_uint keys_requested, keys_made;
    pthread_t threads[1 + KEY_THREADS];
    size_t thread_count;
} background_load;

static void *keep_signing(void *context) {
    background_load *self = context;
    km_load_run(self->signing, &self->load, &self->signed_result);
    return NULL;
}

static void *keep_making_keys(void *context) {
    background_load *self = context;
    while (!self->stop) {
        char name[32];
        snprintf(name, sizeof name, "generated-%u", self->keys_requested++);
        if (km_key_create(self->client, name, "rsa-4096").code != KM_OK)
            break;
        self->keys_made++;
    }
    return NULL;
}

static void stop_background_load(background_load *self) {
    self->stop = true;
    while (self->thread_count > 0)
        pthread_join(self->threads[--self->thread_count], NULL);
}

static void background_load_free(background_load *self) {
    stop_background_load(self);
    km_workload_free(&self->signing);
    km_client_free(&self->client);
}

static KM_RESULT run_with_background_load(const km_plan *plan, const km_trial *trial, km_study *study) {
    KM_AUTO(background_load) self = {0};
    km_client_config config = KM_CLIENT_CONFIG_INIT;
    config.address = km_testbed_variable(trial->testbed, "KEYMILL_ADDR");
    config.token = km_testbed_variable(trial->testbed, "KEYMILL_TOKEN");
    config.timeout_ms = KM_MAX_TIMEOUT_MS;
    KM_TRY(km_client_open_with(&config, &self.client));
    km_workload_spec spec = {.op = km_bench_op_named("rsa-4096-sign"), .payload_bytes = KM_DEFAULT_PAYLOAD_BYTES};
    KM_TRY(km_workload_prepare(self.client, &spec, &self.signing));
    self.load = (km_load_spec){
        .in_flight = spec.op->saturating_in_flight, .duration_us = INT32_MAX * KM_US_PER_SECOND, .stop = &self.stop};

    for (; self.thread_count < KM_COUNT(self.threads); self.thread_count++)
        KM_TRY(km_thread_start("pressure", self.thread_count ? keep_making_keys : keep_signing, &self,
                               &self.threads[self.thread_count]));
    KM_TRY(km_pause(RAMP_UP_US));
    KM_TRY(km_trials_run(plan, trial, 1));

    unsigned made_meanwhile = self.keys_made;
    stop_background_load(&self);
    if (self.signed_result.errors > 0 || self.keys_made != self.keys_requested)
        return km_fail(KM_ABORTED, "the RSA-4096 work failed, so the worker was not saturated: %s",
                       self.signed_result.errors ? self.signed_result.first_error.message : "a key was not made");
    km_study_note(study,
                  "Meanwhile the worker made %.0f RSA-4096 signatures a second, always had RSA-4096 keys to generate, "
                  "and finished %u.",
                  (double)self.signed_result.ops / self.signed_result.seconds, made_meanwhile);
    return KM_SUCCESS;
}

static void conclude(km_study *study, const km_point *loaded, const km_point *bare) {
    static const km_metric p99 = {"loaded_p99_us", "AES p99 under that load", KM_UNIT_MICROSECONDS, KM_BETTER_LOWER};
    static const km_metric in_signatures = {"p99_in_signatures", "The same, in bare RSA-4096 signatures", KM_UNIT_RATIO,
                                            KM_BETTER_LOWER};
    const km_figure *latency = km_study_copy_finding(study, &p99, km_point_figure(loaded, &km_metric_p99));
    km_figure *ratio = km_study_finding(study, &in_signatures, 5);
    for (size_t i = 0; i < latency->count; i++)
        km_figure_add(ratio, latency->rounds[i] / 1e6 * km_point_median(bare, &km_metric_bare_per_cpu_second));
    km_chart *chart = km_study_chart(study, "AES latency at a light rate", NULL);
    km_chart_line(chart, study->curves, &km_metric_p50, "p50");
    km_chart_line(chart, study->curves, &km_metric_p99, "p99");
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_AUTO(km_trial_set) set = {0};
    KM_AUTO_PTR(km_bare) bare = NULL;
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &set.testbeds[0]));
    KM_TRY(km_bare_new(km_bench_op_named("rsa-4096-sign"), plan->fips, &bare));
    km_curve *curve = km_study_curve(study, "AES-256-GCM encrypt");
    KM_TRY(km_trial_set_add_op(&set, km_curve_point(curve, 0, "Idle worker"), set.testbeds[0], "aes-gcm-encrypt",
                               KM_OPEN_LOOP_IN_FLIGHT));
    set.trials[0].load.rate = LIGHT_RATE;
    km_point *loop = km_curve_point(km_study_curve(study, "Bare RSA-4096 signatures"), 1, "1 loop");
    km_trial unloaded[] = {set.trials[0], km_bare_trial(loop, bare, KM_DEFAULT_PAYLOAD_BYTES)};
    km_trial loaded = set.trials[0];
    loaded.point = km_curve_point(curve, 1, "Saturated worker");
    loaded.load.duration_us = ROUND_FACTOR * plan->round_us;

    km_status status = km_trials_run(plan, unloaded, KM_COUNT(unloaded));
    if (status.code == KM_OK)
        status = run_with_background_load(plan, &loaded, study);
    conclude(study, loaded.point, loop);
    return status;
}

const km_experiment km_experiment_mixed = {
    .id = "mixed",
    .title = "AES beside RSA-4096",
    .about = "AES encryptions at 500 a second in an open loop, while RSA-4096 signatures and key generation saturate "
             "the one worker.",
    .run = run,
};
