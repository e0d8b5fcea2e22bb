// A call moves between lists as follows.
//
//   queued         -> in flight       a subchannel has room in its window
//   in flight      -> finished        it has its response, or a refusal that is not retried
//   in flight      -> queued          its connection was lost, or the refused token has been replaced already
//   in flight      -> backing_off     the refusal may pass; it is queued again at retry_us
//   in flight      -> awaiting_token  the token was refused; it is queued again when there is a new one
//   any of them    -> finished        its deadline has passed, or the channel stops
//
// A new call starts in `queued`, or in `awaiting_token` before the first login. A blocking call does not stay in
// `finished`: it is completed at once.
#include "client/lib/call_table.h"

#include <stdlib.h>

#include <utlist.h>

#include "common/base/fallible.h"

enum { SLOT_BITS = 18, MAX_SLOTS = 1 << SLOT_BITS, MAX_CALLS = 65536, MAX_LOSSES = 8, MAX_BACKOFF_DOUBLINGS = 4 };
// A spare call keeps a buffer of up to this size, for the next call in its slot.
enum { KEPT_BYTES = 1024 };
// More than the tags, lengths and numbers of any request take.
enum { REQUEST_OVERHEAD_BYTES = 256 };
#define MAX_CALL_BYTES KM_MIB(256)
#define FIRST_BACKOFF_US INT64_C(12500)

km_status km_call_table_init(km_call_table *table, int64_t timeout_us, km_span token, bool token_can_change) {
    *table = (km_call_table){.timeout_us = timeout_us,
                             .token_can_change = token_can_change,
                             .needs_token = PTHREAD_COND_INITIALIZER,
                             // Only the pages that get used are ever touched.
                             .slots = calloc(MAX_SLOTS, sizeof(km_pending_call *))};
    return table->slots ? km_secret_try_copy(token, &table->token) : KM_OUT_OF_MEMORY;
}

void km_call_table_free(km_call_table *table) {
    for (size_t i = 0; i < table->slot_count; i++) {
        km_buffer_free(&table->slots[i]->bytes);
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

static void take_off_list(km_pending_call *call) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it does not know that the item is in the list.
    DL_DELETE(call->list->first, call);
    call->list->count--;
}

static void move(km_pending_call *call, km_pending_list *list) {
    take_off_list(call);
    append(call, list);
}

// It goes in front, so that the memory which is still in the CPU's cache is reused first.
static void make_spare(km_call_table *table, km_pending_call *call) {
    km_buffer_clear(&call->bytes, KEPT_BYTES);
    call->list = NULL;
    LL_PREPEND(table->spare, call);
}

void km_call_table_forget_calls(km_call_table *table) {
    table->spare = table->oldest = NULL;
    table->call_count = table->call_bytes = 0;
    table->queued = table->backing_off = table->awaiting_token = table->finished = (km_pending_list){0};
    table->needs_token = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    for (size_t i = 0; i < table->slot_count; i++)
        make_spare(table, table->slots[i]);
}

static size_t size_of_request(const km_submission *submission) {
    return submission->data ? km_data_request_payload_bytes(submission->data) : submission->encoded.len;
}

// On success, the first spare call has room for the request.
static KM_RESULT make_room(km_call_table *table, size_t request_bytes) {
    if (request_bytes > KM_MAX_REQUEST_BYTES)
        return km_fail(KM_INVALID,
                       "the request is too large: %zu bytes, where the limit is %d of input and %d of associated data",
                       request_bytes, KM_MAX_INPUT_BYTES, KM_MAX_ASSOCIATED_BYTES);
    // Finished calls keep their slots until their completions have run, so slots can run out before MAX_CALLS does.
    bool has_slot = table->spare || table->slot_count < MAX_SLOTS;
    if (!has_slot || table->call_count >= MAX_CALLS || table->call_bytes + request_bytes > MAX_CALL_BYTES)
        return km_fail(KM_BUSY, "too many calls are in flight on this client: the limits are %d calls and %zu MiB",
                       MAX_CALLS, MAX_CALL_BYTES >> 20);

    if (!table->spare) {
        table->spare = calloc(1, sizeof(km_pending_call));
        if (!table->spare)
            return KM_OUT_OF_MEMORY;
        table->spare->id = table->slot_count;
        table->slots[table->slot_count++] = table->spare;
    }
    bool fits = km_buffer_try_reserve(&table->spare->bytes, request_bytes + REQUEST_OVERHEAD_BYTES);
    return fits ? KM_SUCCESS : KM_OUT_OF_MEMORY;
}

km_status km_call_table_add(km_call_table *table, const km_submission *submission, km_waiter *waiter) {
    KM_TRY(make_room(table, size_of_request(submission)));
    km_pending_call *call = table->spare;
    const km_method *method = &km_methods[submission->method];
    if (submission->idempotency_id)
        memcpy(call->idempotency_id, submission->idempotency_id, sizeof call->idempotency_id);
    else if (method->kind == KM_KIND_CHANGE)
        KM_TRY(km_idempotency_id_draw(call->idempotency_id));
    call->has_key_id = submission->key_id != NULL;
    if (call->has_key_id)
        memcpy(call->key_id, submission->key_id, sizeof call->key_id);

    table->spare = call->next;
    call->completion = submission->completion;
    call->waiter = waiter;
    call->method = method->id;
    call->submitted_us = km_now_us();
    call->refusals = 0;
    call->losses = 0;
    call->skips_token_wait = submission->skips_token_wait || method->scope == KM_SCOPE_ANYONE;
    call->status.code = KM_OK;
    call->status.message[0] = '\0';
    if (submission->data)
        km_data_request_encode(submission->data, &call->bytes);
    else
        km_buffer_append(&call->bytes, submission->encoded);

    if (waiter)
        waiter->calls_left++;
    DL_APPEND2(table->oldest, call, older, newer);
    table->call_count++;
    table->call_bytes += call->bytes.len;
    if (table->token_can_change && table->token.len == 0 && !call->skips_token_wait) {
        append(call, &table->awaiting_token);
        pthread_cond_signal(&table->needs_token);
    } else {
        append(call, &table->queued);
    }
    return KM_SUCCESS;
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

void km_call_table_lost(km_call_table *table, km_pending_call *call, const km_status *refusal) {
    call->losses++;
    if (call->losses < MAX_LOSSES) {
        move(call, &table->queued);
        return;
    }
    if (refusal->code != KM_OK)
        call->status = *refusal;
    else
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

km_status km_call_table_set_token(km_call_table *table, km_span token) {
    bool is_new = !km_span_equal(token, km_secret_span(&table->token));
    if (is_new) {
        km_secret copy = {0};
        KM_TRY(km_secret_try_copy(token, &copy));
        km_secret_free(&table->token);
        table->token = copy;
        table->token_serial++;
    }

    while (table->awaiting_token.first) {
        if (is_new)
            move(table->awaiting_token.first, &table->queued);
        else
            km_call_table_finish(table, table->awaiting_token.first);
    }
    return KM_SUCCESS;
}

static void finish(km_call_table *table, km_pending_call *call, km_span response) {
    DL_DELETE2(table->oldest, call, older, newer);
    table->call_count--;
    table->call_bytes -= call->bytes.len;

    km_waiter *waiter = call->waiter;
    if (waiter) {
        call->completion.done(&call->completion, &call->status, response);
        take_off_list(call);
        make_spare(table, call);
        if (--waiter->calls_left == 0)
            km_waiters_mark(&table->waiters, waiter);
        return;
    }

    km_buffer_truncate(&call->bytes, 0);
    if (km_buffer_try_reserve(&call->bytes, response.len))
        km_buffer_append(&call->bytes, response);
    else
        call->status = KM_OUT_OF_MEMORY;
    move(call, &table->finished);
}

void km_call_table_finish(km_call_table *table, km_pending_call *call) {
    finish(table, call, (km_span){0});
}

void km_call_table_succeed(km_call_table *table, km_pending_call *call, km_span response) {
    call->status.code = KM_OK;
    call->status.message[0] = '\0';
    finish(table, call, response);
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
    for (km_pending_call *next = NULL; calls; calls = next) {
        next = calls->next;
        make_spare(table, calls);
    }
}
