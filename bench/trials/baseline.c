// The bare OpenSSL loop as a trial of its own, and as a reference that runs during another trial.
#include "bench/trials/baseline.h"

// A result counts whole operations. Scaling a rate to this many seconds keeps the precision of a slow one.
enum { SCALE_SECONDS = 1000 };

typedef struct {
    km_bare *bare;
    size_t payload_bytes;
    int core;
    km_bare_rate last;
} baseline;

static KM_RESULT drive_alone(const km_trial *trial, int64_t duration_us, km_load_result *result) {
    baseline *self = trial->context;
    KM_TRY(km_bare_run(self->bare, self->payload_bytes, (size_t)trial->point->x, duration_us, &self->last));
    result->ops = (uint64_t)(self->last.per_second * SCALE_SECONDS);
    result->seconds = SCALE_SECONDS;
    return KM_SUCCESS;
}

static void record_bare_speed(const km_trial *trial) {
    const baseline *self = trial->context;
    km_point_add(trial->point, &km_metric_bare_per_cpu_second, self->last.per_cpu_second);
}

static void record_alone(const km_trial *trial) {
    record_bare_speed(trial);
    // The loop is not Keymill's, so `compare` must not judge it.
    KM_EACH(figure, trial->point->figures) {
        figure->metric.better = KM_BETTER_NEITHER;
    }
}

km_trial km_bare_trial(km_point *point, km_bare *bare, size_t payload_bytes) {
    baseline *self = KM_ARENA_NEW(point->study->arena, baseline, 1);
    *self = (baseline){.bare = bare, .payload_bytes = payload_bytes};
    return (km_trial){.point = point, .drive = drive_alone, .after = record_alone, .context = self};
}

static KM_RESULT drive_beside(const km_trial *trial, int64_t duration_us, km_load_result *result) {
    baseline *self = trial->context;
    km_load_spec spec = trial->load;
    spec.duration_us = duration_us;
    KM_TRY(km_bare_start(self->bare, self->payload_bytes, 1, self->core));
    km_load_run(trial->workload, &spec, result);
    result->cpu_seconds = 0; // It includes the loop's.
    return km_bare_stop(self->bare, &self->last);
}

static void record_efficiency(const km_trial *trial) {
    const baseline *self = trial->context;
    const km_figure *ours = km_point_figure(trial->point, &km_metric_per_cpu_second);
    record_bare_speed(trial);
    if (ours && ours->count > 0)
        km_point_add(trial->point, &km_metric_efficiency, ours->rounds[ours->count - 1] / self->last.per_cpu_second);
}

km_status km_trial_share_core(km_trial *trial, km_bare *bare) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusResponse *status = NULL;
    KM_TRY(km_testbed_status(trial->testbed, &arena, &status));
    if (status->n_workers != 1 || status->workers[0]->cpu < 0)
        return km_fail(KM_PRECONDITION, "efficiency needs a cluster with one worker that is pinned to a core");
    baseline *self = KM_ARENA_NEW(trial->point->study->arena, baseline, 1);
    *self =
        (baseline){.bare = bare, .payload_bytes = trial->workload->spec.payload_bytes, .core = status->workers[0]->cpu};
    trial->drive = drive_beside;
    trial->after = record_efficiency;
    trial->context = self;
    return KM_SUCCESS;
}
