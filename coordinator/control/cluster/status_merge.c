#include "coordinator/control/cluster/status_merge.h"

// A longer copy of an array of pointers.
static void *with_room(km_arena *arena, const void *pointers, size_t count, size_t more) {
    void *longer = km_arena_alloc(arena, count + more, sizeof(void *));
    return count > 0 ? memcpy(longer, pointers, count * sizeof(void *)) : longer;
}

void km_status_warn(Pb__GetClusterStatusResponse *status, const char *warning, km_arena *arena) {
    for (size_t i = 0; i < status->n_warnings; i++)
        if (strcmp(status->warnings[i], warning) == 0)
            return;
    status->warnings = with_room(arena, status->warnings, status->n_warnings, 1);
    status->warnings[status->n_warnings++] = warning;
}

// A worker chooses its own id, so one with another certificate must not hide behind it. A coordinator gives no
// fingerprint if it is of release 1.0.0, or has the worker on a Unix socket.
static bool is_same_worker(const Pb__WorkerStatus *a, const Pb__WorkerStatus *b) {
    if (strcmp(a->id, b->id) != 0)
        return false;
    if (!a->certificate_fingerprint[0] || !b->certificate_fingerprint[0])
        return true;
    return strcmp(a->certificate_fingerprint, b->certificate_fingerprint) == 0;
}

static void add_worker(Pb__GetClusterStatusResponse *status, Pb__WorkerStatus *seen) {
    for (size_t i = 0; i < status->n_workers; i++) {
        Pb__WorkerStatus *worker = status->workers[i];
        if (!is_same_worker(worker, seen))
            continue;
        if (seen->certificate_fingerprint[0] && !worker->certificate_fingerprint[0]) {
            worker->address = seen->address;
            worker->certificate_fingerprint = seen->certificate_fingerprint;
        }
        // Each coordinator counts what it sent. The times are the worker's own, so the highest are the newest.
        worker->in_flight += seen->in_flight;
        worker->queued += seen->queued;
        worker->calls += seen->calls;
        worker->frames += seen->frames;
        worker->frame_time_us += seen->frame_time_us;
        worker->cpu_us = KM_MAX(worker->cpu_us, seen->cpu_us);
        worker->uptime_us = KM_MAX(worker->uptime_us, seen->uptime_us);
        worker->coordinators += seen->coordinators;
        return;
    }
    status->workers[status->n_workers++] = seen;
}

static bool lists_coordinator(const Pb__GetClusterStatusResponse *status, const char *id) {
    for (size_t i = 0; i < status->n_coordinators; i++)
        if (strcmp(status->coordinators[i]->id, id) == 0)
            return true;
    return false;
}

void km_status_merge(Pb__GetClusterStatusResponse *status, Pb__GetClusterStatusResponse *const *views, size_t count,
                     km_arena *arena) {
    size_t workers = 0;
    for (size_t i = 0; i < count; i++)
        workers += views[i]->n_workers;
    status->coordinators = with_room(arena, status->coordinators, status->n_coordinators, count);
    status->workers = with_room(arena, status->workers, status->n_workers, workers);

    for (size_t i = 0; i < count; i++) {
        const Pb__GetClusterStatusResponse *view = views[i];
        if (view->n_coordinators != 1 || lists_coordinator(status, view->coordinators[0]->id))
            continue;
        status->coordinators[status->n_coordinators++] = view->coordinators[0];
        for (size_t j = 0; j < view->n_workers; j++)
            add_worker(status, view->workers[j]);
        for (size_t j = 0; j < view->n_warnings; j++)
            km_status_warn(status, view->warnings[j], arena);
    }
}
