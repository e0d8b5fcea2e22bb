// A call is always on one list: queued, a route's, resting, without_token, finished or spare. The clock thread looks
// after all that depends on time, and sleeps while there are no calls. It never decides when a first attempt leaves.
#include <stdlib.h>

#include <utlist.h>

#include "client/lib/exchange_state.h"
#include "common/system/process.h"

enum { SLOT_BITS = 18, MAX_CALLS = 65536, MAX_LOSSES = 8, KEPT_REQUEST_BYTES = 1024 };
#define MAX_CALL_BYTES KM_MIB(256)
#define TICK_US (25 * KM_US_PER_MS)
// How long a call waits for a coordinator, or for a refusal to pass, before its caller hears of it.
#define PATIENCE_US (2500 * KM_US_PER_MS)

static __thread km_exchange *gathering;
static __thread bool in_receiver;

void km_pending_move(km_pending *call, km_pending **list) {
    if (call->route)
        km_route_forget(call);
    if (call->list)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it does not know that the item is in the list.
        DL_DELETE(*call->list, call);
    call->list = list;
    DL_APPEND(*list, call);
}

km_pending *km_pending_find(const km_exchange *exchange, const km_route *route, uint64_t id) {
    size_t slot = id & ((1U << SLOT_BITS) - 1);
    km_pending *call = slot < exchange->slot_count ? exchange->slots[slot] : NULL;
    return call && call->id == id && call->route == route ? call : NULL;
}

void km_pending_next_attempt(km_pending *call) {
    call->id += 1U << SLOT_BITS;
}

void km_pending_finish(km_exchange *exchange, km_pending *call) {
    km_pending_move(call, &exchange->finished);
    DL_DELETE2(exchange->oldest, call, older, newer);
    exchange->call_count--;
    exchange->call_bytes -= call->request.len;
}

static void fail_all(km_exchange *exchange, km_pending **list, const km_status *status) {
    while (*list) {
        (*list)->status = *status;
        km_pending_finish(exchange, *list);
    }
}

static void wait_for_token(km_exchange *exchange, km_pending *call) {
    km_pending_move(call, &exchange->without_token);
    pthread_cond_signal(&exchange->needs_token);
}

void km_pending_refused(km_exchange *exchange, km_pending *call) {
    km_code code = call->status.code;
    if (code == KM_UNAUTHENTICATED && exchange->token_can_change && !call->keeps_token) {
        call->keeps_token = true;
        if (call->token_serial == exchange->token_serial)
            wait_for_token(exchange, call);
        else
            km_pending_move(call, &exchange->queued);
        return;
    }
    // KM_BUSY is for the caller: a retry from here would add to the overload, and hide it.
    int64_t now = km_now_us();
    bool spent = now - call->submitted_us > PATIENCE_US && call->refusals >= km_routes_usable(exchange);
    if ((code != KM_UNAVAILABLE && code != KM_ABORTED) || spent) {
        km_pending_finish(exchange, call);
        return;
    }
    call->retry_us = now + (TICK_US / 2 << KM_MIN(call->refusals, 4));
    call->refusals++;
    km_pending_move(call, &exchange->resting);
}

void km_pending_lost(km_exchange *exchange, km_pending *call) {
    if (++call->losses < MAX_LOSSES) {
        km_pending_move(call, &exchange->queued);
        return;
    }
    call->status =
        km_fail(KM_UNAVAILABLE, "the connection to a coordinator was lost %d times in this call", MAX_LOSSES);
    km_pending_finish(exchange, call);
}

// What receivers submit waits until all have run, so a closed loop of calls keeps its frames large.
static void deliver(km_exchange *exchange, km_pending *calls) {
    pthread_mutex_lock(&exchange->delivery_lock);
    gathering = exchange;
    in_receiver = true;
    for (km_pending *call = calls; call; call = call->next) {
        km_buffer_clear(&call->request, KEPT_REQUEST_BYTES);
        call->receiver.done(&call->receiver, &call->status, call->response);
        call->list = NULL;
    }
    in_receiver = false;
    gathering = NULL;
    pthread_mutex_unlock(&exchange->delivery_lock);
}

void km_exchange_settle(km_exchange *exchange) {
    km_pending *calls = exchange->finished;
    if (calls) {
        exchange->finished = NULL;
        pthread_mutex_unlock(&exchange->lock);
        deliver(exchange, calls);
        pthread_mutex_lock(&exchange->lock);
        DL_CONCAT(calls, exchange->spare);
        exchange->spare = calls;
    }
    km_routes_send(exchange);
}

static void expire(km_exchange *exchange, int64_t now) {
    for (km_pending *call; (call = exchange->oldest) && now - call->submitted_us >= exchange->timeout_us;) {
        km_status last = call->status;
        if (last.code == KM_OK && km_routes_usable(exchange) == 0)
            last = km_routes_failure(exchange);
        call->status = km_fail(KM_DEADLINE, "no answer within the timeout of %lld ms%s%s",
                               (long long)(exchange->timeout_us / KM_US_PER_MS), last.code ? ": " : "", last.message);
        km_pending_finish(exchange, call);
    }
}

static void give_up_without_coordinator(km_exchange *exchange, int64_t now) {
    if (km_routes_usable(exchange) > 0)
        exchange->last_usable_us = now;
    if (now - exchange->last_usable_us < PATIENCE_US || !exchange->queued)
        return;
    km_status failure = km_routes_failure(exchange);
    for (km_pending *next = NULL, *call = exchange->queued; call; call = next) {
        next = call->next;
        if (now - call->submitted_us >= PATIENCE_US) {
            call->status = failure;
            km_pending_finish(exchange, call);
        }
    }
}

static void wake_rested(km_exchange *exchange, int64_t now) {
    for (km_pending *next = NULL, *call = exchange->resting; call; call = next) {
        next = call->next;
        if (call->retry_us <= now)
            km_pending_move(call, &exchange->queued);
    }
}

static void *keep_time(void *argument) {
    km_exchange *exchange = argument;
    pthread_mutex_lock(&exchange->lock);
    while (!exchange->stopped) {
        int64_t now = km_now_us();
        expire(exchange, now);
        wake_rested(exchange, now);
        bool watching = km_routes_watch(exchange, now);
        give_up_without_coordinator(exchange, now);
        km_exchange_settle(exchange);
        exchange->clock_sleeps = !watching && exchange->call_count == 0;
        if (!exchange->stopped)
            km_thread_wait_until(&exchange->has_calls, &exchange->lock,
                                 exchange->clock_sleeps ? KM_NEVER : km_now_us() + TICK_US);
    }
    km_status cancelled = km_fail(KM_CANCELLED, "the client was closed");
    while (exchange->oldest) {
        exchange->oldest->status = cancelled;
        km_pending_finish(exchange, exchange->oldest);
    }
    km_exchange_settle(exchange);
    pthread_mutex_unlock(&exchange->lock);
    return NULL;
}

static km_pending *take_spare(km_exchange *exchange) {
    km_pending *call = exchange->spare;
    if (call) {
        DL_DELETE(exchange->spare, call);
        return call;
    }
    call = KM_NEW(km_pending);
    call->id = exchange->slot_count;
    return exchange->slots[exchange->slot_count++] = call;
}

static KM_RESULT admit(const km_exchange *exchange, const km_submission *submission) {
    const km_data_request *data = submission->data;
    size_t len = submission->encoded.len;
    if (data)
        len = data->key.len + data->input.len + data->associated_data.len + data->context.len + data->signature.len;
    if (len > KM_MAX_REQUEST_BYTES)
        return km_fail(KM_INVALID,
                       "the request is too large: %zu bytes, where the limit is %d of input and %d of associated data",
                       len, KM_MAX_INPUT_BYTES, KM_MAX_ASSOCIATED_BYTES);
    if (exchange->stopped)
        return km_fail(KM_CANCELLED, "the client was closed");
    if (exchange->call_count >= MAX_CALLS || exchange->call_bytes + len > MAX_CALL_BYTES ||
        (!exchange->spare && exchange->slot_count >> SLOT_BITS))
        return km_fail(KM_BUSY, "too many calls are in flight on this client: the limits are %d calls and %zu MiB",
                       MAX_CALLS, MAX_CALL_BYTES >> 20);
    return KM_SUCCESS;
}

static void enqueue(km_exchange *exchange, const km_submission *submission) {
    km_pending *call = take_spare(exchange);
    const km_method *method = &km_methods[submission->method];
    call->receiver = submission->receiver;
    call->method = method->id;
    call->submitted_us = km_now_us();
    call->refusals = call->losses = 0;
    call->keeps_token = submission->keeps_token || method->scope == KM_SCOPE_ANYONE;
    call->response = (km_span){0};
    call->status.code = KM_OK;
    call->status.message[0] = '\0';
    if (submission->data)
        km_data_request_encode(submission->data, &call->request);
    else
        km_buffer_append(&call->request, submission->encoded);
    if (submission->idempotency_id)
        memcpy(call->idempotency_id, submission->idempotency_id, sizeof call->idempotency_id);
    else if (method->kind == KM_KIND_CHANGE)
        km_random(call->idempotency_id, sizeof call->idempotency_id);
    DL_APPEND2(exchange->oldest, call, older, newer);
    exchange->call_count++;
    exchange->call_bytes += call->request.len;
    if (exchange->token_can_change && exchange->token.len == 0 && !call->keeps_token)
        wait_for_token(exchange, call);
    else
        km_pending_move(call, &exchange->queued);
}

km_status km_exchange_submit(km_exchange *exchange, const km_submission *submission) {
    pthread_mutex_lock(&exchange->lock);
    km_status status = admit(exchange, submission);
    if (status.code == KM_OK) {
        enqueue(exchange, submission);
        if (gathering != exchange)
            km_routes_send(exchange);
        if (exchange->clock_sleeps)
            pthread_cond_signal(&exchange->has_calls);
        exchange->clock_sleeps = false;
    }
    pthread_mutex_unlock(&exchange->lock);
    return status;
}

void km_exchange_gather(km_exchange *exchange) {
    gathering = exchange;
}

void km_exchange_release(km_exchange *exchange) {
    gathering = NULL;
    pthread_mutex_lock(&exchange->lock);
    km_routes_send(exchange);
    pthread_mutex_unlock(&exchange->lock);
}

km_status km_exchange_may_block(void) {
    return in_receiver ? km_fail(KM_PRECONDITION, "a callback must not make a blocking call; use km_submit there")
                       : KM_SUCCESS;
}

bool km_exchange_await_token_need(km_exchange *exchange, int64_t until_us) {
    pthread_mutex_lock(&exchange->lock);
    while (!exchange->stopped && !exchange->without_token && km_now_us() < until_us)
        km_thread_wait_until(&exchange->needs_token, &exchange->lock, until_us);
    bool running = !exchange->stopped;
    pthread_mutex_unlock(&exchange->lock);
    return running;
}

void km_exchange_set_token(km_exchange *exchange, km_span token) {
    pthread_mutex_lock(&exchange->lock);
    bool is_new = !km_span_equal(token, km_secret_span(&exchange->token));
    if (is_new) {
        km_secret_free(&exchange->token);
        exchange->token = km_secret_copy(token);
        exchange->token_serial++;
    }
    while (exchange->without_token) {
        if (is_new)
            km_pending_move(exchange->without_token, &exchange->queued);
        else
            km_pending_finish(exchange, exchange->without_token);
    }
    km_exchange_settle(exchange);
    pthread_mutex_unlock(&exchange->lock);
}

void km_exchange_fail_token(km_exchange *exchange, const km_status *status) {
    pthread_mutex_lock(&exchange->lock);
    fail_all(exchange, &exchange->without_token, status);
    km_exchange_settle(exchange);
    pthread_mutex_unlock(&exchange->lock);
}

km_status km_exchange_open(const km_exchange_config *config, km_exchange **out) {
    km_exchange *exchange = KM_NEW(km_exchange);
    *exchange = (km_exchange){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .delivery_lock = PTHREAD_MUTEX_INITIALIZER,
                              .has_calls = PTHREAD_COND_INITIALIZER,
                              .needs_token = PTHREAD_COND_INITIALIZER,
                              .timeout_us = config->timeout_ms * KM_US_PER_MS,
                              .token = km_secret_copy(config->token),
                              .namespace = km_secret_copy(config->namespace),
                              .token_can_change = config->token_can_change,
                              // Only the pages that get used are ever touched.
                              .slots = km_alloc(1U << SLOT_BITS, sizeof(km_pending *))};
    km_status status = km_routes_open(exchange, config);
    if (status.code == KM_OK)
        status = km_thread_start("km-clock", keep_time, exchange, &exchange->clock_thread);
    exchange->clock_started = status.code == KM_OK;
    if (status.code == KM_OK)
        *out = exchange;
    else
        km_exchange_free(&exchange);
    return status;
}

void km_exchange_stop(km_exchange *exchange) {
    pthread_mutex_lock(&exchange->lock);
    exchange->stopped = true;
    pthread_cond_signal(&exchange->has_calls);
    pthread_cond_signal(&exchange->needs_token);
    pthread_mutex_unlock(&exchange->lock);
    if (exchange->clock_started)
        pthread_join(exchange->clock_thread, NULL);
    exchange->clock_started = false;
}

void km_exchange_free(km_exchange **exchange) {
    km_exchange *self = *exchange;
    if (!self)
        return;
    km_exchange_stop(self);
    km_dialers_free(&self->dialers);
    for (size_t i = 0; i < self->slot_count; i++) {
        km_buffer_free(&self->slots[i]->request);
        free(self->slots[i]);
    }
    free(self->slots);
    km_buffer_free(&self->frame);
    km_secret_free(&self->token);
    km_secret_free(&self->namespace);
    pthread_cond_destroy(&self->has_calls);
    pthread_cond_destroy(&self->needs_token);
    pthread_mutex_destroy(&self->delivery_lock);
    pthread_mutex_destroy(&self->lock);
    free(self);
    *exchange = NULL;
}
