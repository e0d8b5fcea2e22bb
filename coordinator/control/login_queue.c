#include "coordinator/control/login_queue.h"

#include "coordinator/call/caller.h"

// A login costs one turn of the queue, and one more for each 16 KiB of its request. So the logins of one host hold at
// most 16 MiB, which leaves other hosts most of the room that all logins share.
enum { TURN_NS = 100 * 1000, BYTES_PER_TURN = 16 << 10, MAX_TURNS_PER_HOST = 1024 };

km_status km_login_queue_push(km_fair_queue *queue, km_call *call) {
    uintptr_t host = km_caller_host(call->caller);
    call->job.cost_ns = (1 + call->charged_bytes / BYTES_PER_TURN) * TURN_NS;
    if (km_fair_queue_owner_cost_ns(queue, host) + call->job.cost_ns > (uint64_t)MAX_TURNS_PER_HOST * TURN_NS)
        return km_fail(KM_BUSY, "too many logins from this address are waiting; try again shortly");
    km_fair_queue_push(queue, host, &call->job);
    return KM_SUCCESS;
}

km_call *km_login_queue_pop(km_fair_queue *queue) {
    km_job *job = km_fair_queue_peek(queue);
    if (!job)
        return NULL;
    km_fair_queue_pop(queue);
    return KM_CONTAINER(job, km_call, job);
}
