// Draining and undraining nodes.
#include "bench/testbed/drainer.h"

#include "bench/process/interrupt.h"
#include "bench/process/progress.h"
#include "common/base/limits.h"

// A change reaches every coordinator within a second.
enum { PROPAGATION_US = 1200000 };

km_status km_drainer_open(km_testbed *testbed, km_drainer *drainer) {
    Pb__GetClusterStatusResponse *status = NULL;
    KM_TRY(km_testbed_status(testbed, &testbed->arena, &status));
    *drainer =
        (km_drainer){.testbed = testbed, .nodes = KM_ARENA_NEW(&testbed->arena, const char *, status->n_workers + 1)};
    for (size_t i = 0; i < status->n_workers; i++) {
        const Pb__WorkerStatus *worker = status->workers[i];
        size_t place = 0;
        while (place < drainer->count && strcmp(drainer->nodes[place], worker->node) != 0)
            place++;
        if (place == drainer->count && strcmp(worker->state, "ready") == 0 &&
            strcmp(worker->backend, KM_SOFTWARE_BACKEND) == 0)
            drainer->nodes[drainer->count++] = worker->node;
    }
    drainer->serving = drainer->count;
    return drainer->count > 0 ? KM_SUCCESS : km_fail(KM_UNAVAILABLE, "the cluster has no ready software worker");
}

static KM_RESULT drain(const km_drainer *drainer, size_t node, bool undo) {
    KM_AUTO(km_arena) arena = {0};
    Pb__DrainRequest request = PB__DRAIN_REQUEST__INIT;
    request.node = (char *)drainer->nodes[node];
    request.undo = undo;
    Pb__DrainResponse *response = NULL;
    return km_rpc(drainer->testbed->client, KM_METHOD_DRAIN, &request, &arena, &response);
}

km_status km_drainer_set_serving(km_drainer *drainer, size_t serving) {
    if (serving == drainer->serving)
        return KM_SUCCESS;
    for (; drainer->serving < serving; drainer->serving++)
        KM_TRY(drain(drainer, drainer->serving, true));
    while (drainer->serving > serving) {
        // It is counted first, because a drain whose response is lost may still have happened.
        drainer->serving--;
        KM_TRY(drain(drainer, drainer->serving, false));
    }
    return km_pause(PROPAGATION_US);
}

void km_drainer_free(km_drainer *drainer) {
    for (; drainer->serving < drainer->count; drainer->serving++) {
        km_status status = drain(drainer, drainer->serving, true);
        if (status.code != KM_OK)
            km_progress_warn("the node %.*s may still be drained (%s); end that with 'kmsctl cluster drain --undo'",
                             KM_SHOW(km_span_of(drainer->nodes[drainer->serving])), status.message);
    }
}
