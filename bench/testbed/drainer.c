// Draining and undraining nodes.
#include "bench/testbed/drainer.h"

#include "bench/process/interrupt.h"
#include "bench/process/progress.h"
#include "common/base/limits.h"

// A change reaches every coordinator within a second.
enum { SPREAD_US = 1200000 };

km_status km_drains_open(km_rig *rig, km_drains *drains) {
    Pb__GetClusterStatusResponse *status = NULL;
    KM_TRY(km_rig_status(rig, &rig->arena, &status));
    *drains = (km_drains){.rig = rig, .nodes = KM_ARENA_NEW(&rig->arena, const char *, status->n_workers + 1)};
    for (size_t i = 0; i < status->n_workers; i++) {
        const Pb__WorkerStatus *worker = status->workers[i];
        size_t place = 0;
        while (place < drains->count && strcmp(drains->nodes[place], worker->node) != 0)
            place++;
        if (place == drains->count && strcmp(worker->state, "ready") == 0 &&
            strcmp(worker->backend, KM_SOFTWARE_BACKEND) == 0)
            drains->nodes[drains->count++] = worker->node;
    }
    drains->serving = drains->count;
    return drains->count > 0 ? KM_SUCCESS : km_fail(KM_UNAVAILABLE, "the cluster has no ready software worker");
}

static KM_RESULT drain(const km_drains *drains, size_t node, bool undo) {
    KM_AUTO(km_arena) arena = {0};
    Pb__DrainRequest request = PB__DRAIN_REQUEST__INIT;
    request.node = (char *)drains->nodes[node];
    request.undo = undo;
    Pb__DrainResponse *response = NULL;
    return km_rpc(drains->rig->client, KM_METHOD_DRAIN, &request, &arena, &response);
}

km_status km_drains_keep(km_drains *drains, size_t serving) {
    if (serving == drains->serving)
        return KM_SUCCESS;
    for (; drains->serving < serving; drains->serving++)
        KM_TRY(drain(drains, drains->serving, true));
    // Counted first: a drain whose reply is lost may still have happened.
    while (drains->serving > serving)
        KM_TRY(drain(drains, --drains->serving, false));
    return km_pause(SPREAD_US);
}

void km_drains_free(km_drains *drains) {
    for (; drains->serving < drains->count; drains->serving++) {
        km_status status = drain(drains, drains->serving, true);
        if (status.code != KM_OK)
            km_progress_warn("the node %.*s may still be drained (%s); end that with 'kmsctl cluster drain --undo'",
                             KM_SHOW(km_span_of(drains->nodes[drains->serving])), status.message);
    }
}
