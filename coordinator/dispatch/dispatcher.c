#include "coordinator/dispatch/dispatcher.h"

#include <utlist.h>

#include "coordinator/dispatch/sender.h"

struct km_dispatcher {
    km_loop *loop;
    km_pool *pools;
    km_sender sender;
    km_timer flush, tick;
    int64_t ticked_us;
};

// It runs after all the events that were ready, so the jobs that they submitted share frames.
static void flush(void *context) {
    km_dispatcher *dispatcher = context;
    km_job_list abandoned = {0};
    for (km_pool *pool = dispatcher->pools; pool; pool = pool->next)
        km_sender_flush(&dispatcher->sender, pool, &abandoned);
    km_job_list_abandon(&abandoned, "a worker");
}

static void tick(void *context) {
    km_dispatcher *dispatcher = context;
    int64_t now_us = dispatcher->loop->now_us;
    for (km_pool *pool = dispatcher->pools; pool; pool = pool->next)
        km_pool_tick(pool, now_us - dispatcher->ticked_us);
    dispatcher->ticked_us = now_us;
}

km_dispatcher *km_dispatcher_new(km_loop *loop, km_listener *listener) {
    km_dispatcher *dispatcher = KM_NEW(km_dispatcher);
    dispatcher->loop = loop;
    km_sender_init(&dispatcher->sender, listener);
    km_timer_init(&dispatcher->flush, loop, flush, dispatcher);
    km_timer_init(&dispatcher->tick, loop, tick, dispatcher);
    km_timer_repeat(&dispatcher->tick, KM_TICK_MS);
    return dispatcher;
}

km_pool *km_dispatcher_find_pool(km_dispatcher *dispatcher, const char *backend, const char *group) {
    for (km_pool *pool = dispatcher->pools; pool; pool = pool->next)
        if (strcmp(pool->backend, backend) == 0 && strcmp(pool->group, group) == 0)
            return pool;
    return NULL;
}

km_pool *km_dispatcher_pool(km_dispatcher *dispatcher, const char *backend, const char *group) {
    km_pool *pool = km_dispatcher_find_pool(dispatcher, backend, group);
    if (!pool) {
        pool = km_pool_new(dispatcher->loop, &dispatcher->flush, backend, group);
        LL_APPEND(dispatcher->pools, pool);
    }
    return pool;
}

const km_pool *km_dispatcher_next_pool(const km_dispatcher *dispatcher, const km_pool *pool) {
    return pool ? pool->next : dispatcher->pools;
}

km_dispatcher_stats km_dispatcher_get_stats(const km_dispatcher *dispatcher) {
    km_dispatcher_stats stats = {.dispatched = dispatcher->sender.dispatched,
                                 .queue_wait_us = dispatcher->sender.queue_wait_us};
    for (const km_pool *pool = dispatcher->pools; pool; pool = pool->next) {
        stats.queued += km_pool_queued(pool);
        stats.retried += pool->retried;
    }
    return stats;
}
