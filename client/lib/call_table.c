// A call moves between lists as follows.
//
//   queued         -> in flight       a subchannel has room in its window
//   in flight      -> finished        it has its response, or a refusal that is not retried
//   in flight      -> queued          its connection was lost, or the refused token has been replaced already
//   in flight      -> backing_off     the refusal may pass; it is queued again at retry_us
//   in flight      -> awaiting_token  the token was refused; it is queued again when there is a new one
//   any of them    -> finished        its deadline has passed, or the channel stops
//
// A new call starts in `queued`, or in `awaiting_token` before the first login.
#include "client/lib/call_table.h"

#include <stdlib.h>

#include <utlist.h>

#include "common/base/clock.h"
#include "common/system/process.h"

enum { SLOT_BITS = 18, MAX_SLOTS = 1 << SLOT_BITS, MAX_CALLS = 65536, MAX_LOSSES = 8, MAX_BACKOFF_DOUBLINGS = 4 };
#define MAX_CALL_BYTES KM_MIB(256)
#define FIRST_BACKOFF_US INT64_C(12500)

void km_call_table_init(km_call_table *table, int64_t timeout_us, km_span token, bool token_can_change) {
    *table = (km_call_table){.timeout_us = timeout_us,
                             .token = km_secret_copy(token),
                             .token_can_change = token_can_change,
                             .needs_token = PTHREAD_COND_INITIALIZER,
                             // Only the pages that get used are ever touched.
                             .slots = km_alloc(MAX_SLOTS, sizeof(km_pending_call *))};
}

void km_call_table_free(km_call_table *table) {
    for (size_t i = 0; i < table->slot_count; i++) {
        km_buffer_free(&table->slots[i]->request);
        free(table->slots[i]);
    }
    free(table->slots);
    km_secret_free(&table->token);
    pthread_cond_destroy(&table->needs_token);
}

static void append(km_pending_call *call, km_pending_list *list) {
    call->list = list;
    DL_APPEND(list->first, call);
    list->count++;
}

static void move(km_pending_call *call, km_pending_list *list) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it does not know that the item is in the list.
    DL_DELETE(call->list->first, call);
    call->list->count--;
    append(call, list);
}

km_status km_call_table_check_room(const km_call_table *table, size_t request_bytes) {
    // Finished calls keep their slots until their completions have run, so slots can run out before MAX_CALLS does.
    bool has_slot = table->spare || table->slot_count < MAX_SLOTS;
    if (!has_slot || table->call_count >= MAX_CALLS || table->call_bytes + request_bytes > MAX_CALL_BYTES)
        return km_fail(KM_BUSY, "too many calls are in flight on this client: the limits are %d calls and %zu MiB",
                       MAX_CALLS, MAX_CALL_BYTES >> 20);
    return KM_SUCCESS;
}

static km_pending_call *take_slot(km_call_table *table) {
    km_pending_call *call = table->spare;
    if (call) {
        DL_DELETE(table->spare, call);
        return call;
    }

    call = KM_NEW(km_pending_call);
    call->id = table->slot_count;
    table->slots[table->slot_count++] = call;
    return call;
}

void km_call_table_add(km_call_table *table, const km_submission *submission) {
    km_pending_call *call = take_slot(table);
    const km_method *method = &km_methods[submission->method];
    call->completion = submission->completion;
    call->method = method->id;
    call->submitted_us = km_now_us();
    call->refusals = 0;
    call->losses = 0;
    call->skips_token_wait = submission->skips_token_wait || method->scope == KM_SCOPE_ANYONE;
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

    DL_APPEND2(table->oldest, call, older, newer);
    table->call_count++;
    table->call_bytes += call->request.len;
    if (table->token_can_change && table->token.len == 0 && !call->skips_token_wait) {
        append(call, &table->awaiting_token);
        pthread_cond_signal(&table->needs_token);
    } else {
        append(call, &table->queued);
    }
}

void km_call_table_start_attempt(km_call_table *table, km_pending_call *call, km_pending_list *in_flight) {
    call->id += MAX_SLOTS;
    call->token_serial = table->token_serial;
    move(call, in_flight);
}

km_pending_call *km_call_table_find(const km_call_table *table, const km_pending_list *in_flight, uint64_t id) {
    size_t slot = id % MAX_SLOTS;
    if (slot >= table->slot_count)
        return NULL;
    km_pending_call *call = table->slots[slot];
    return call->id == id && call->list == in_flight ? call : NULL;
}

static void retry_with_new_token(km_call_table *table, km_pending_call *call) {
    call->skips_token_wait = true;
    if (call->token_serial != table->token_serial) {
        move(call, &table->queued);
        return;
    }
    move(call, &table->awaiting_token);
    pthread_cond_signal(&table->needs_token);
}

void km_call_table_refused(km_call_table *table, km_pending_call *call, size_t usable_coordinators) {
    km_code code = call->status.code;
    if (code == KM_UNAUTHENTICATED && table->token_can_change && !call->skips_token_wait) {
        retry_with_new_token(table, call);
        return;
    }

    // KM_BUSY goes to the caller, because a retry from here would add to the overload and hide it.
    bool retryable = code == KM_UNAVAILABLE || code == KM_ABORTED;
    // However slowly the refusals come, a call is retried at least as many times as there are coordinators.
    int64_t now = km_now_us();
    bool exhausted = now - call->submitted_us > KM_CLIENT_RETRY_FOR_US && call->refusals >= usable_coordinators;
    if (!retryable || exhausted) {
        km_call_table_finish(table, call);
        return;
    }

    call->retry_us = now + (FIRST_BACKOFF_US << KM_MIN(call->refusals, MAX_BACKOFF_DOUBLINGS));
    call->refusals++;
    move(call, &table->backing_off);
}

void km_call_table_lost(km_call_table *table, km_pending_call *call) {
    call->losses++;
    if (call->losses < MAX_LOSSES) {
        move(call, &table->queued);
        return;
    }
    call->status =
        km_fail(KM_UNAVAILABLE, "the connection to a coordinator was lost %d times in this call", MAX_LOSSES);
    km_call_table_finish(table, call);
}

void km_call_table_retry_due(km_call_table *table, int64_t now_us) {
    km_pending_call *call = NULL, *next = NULL;
    DL_FOREACH_SAFE(table->backing_off.first, call, next) {
        if (call->retry_us <= now_us)
            move(call, &table->queued);
    }
}

void km_call_table_set_token(km_call_table *table, km_span token) {
    bool is_new = !km_span_equal(token, km_secret_span(&table->token));
    if (is_new) {
        km_secret_free(&table->token);
        table->token = km_secret_copy(token);
        table->token_serial++;
    }

    while (table->awaiting_token.first) {
        if (is_new)
            move(table->awaiting_token.first, &table->queued);
        else
            km_call_table_finish(table, table->awaiting_token.first);
    }
}

void km_call_table_finish(km_call_table *table, km_pending_call *call) {
    move(call, &table->finished);
    DL_DELETE2(table->oldest, call, older, newer);
    table->call_count--;
    table->call_bytes -= call->request.len;
}

void km_call_table_fail_all(km_call_table *table, km_pending_list *list, const km_status *status) {
    while (list->first) {
        list->first->status = *status;
        km_call_table_finish(table, list->first);
    }
}

km_pending_call *km_call_table_take_finished(km_call_table *table) {
    km_pending_call *calls = table->finished.first;
    table->finished = (km_pending_list){0};
    return calls;
}

void km_call_table_give_back(km_call_table *table, km_pending_call *calls) {
    // They go in front, so that the memory which is still in the CPU's cache is reused first.
    DL_CONCAT(calls, table->spare);
    table->spare = calls;
}
