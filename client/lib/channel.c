// The channel owns the locks and the threads. It drives the subchannels, which in turn use the call table. Neither of
// those calls back.
//
// Threads
// - The application's threads submit calls, and send them at once if a window has room.
// - nng's threads run on_joined, on_received and on_left, one at a time for each address.
// - The dialers' thread, km-dial, runs on_added and on_removed, and on_left when it closes a connection.
// - The timer thread, km-clock, handles deadlines, backoff and pings. It sleeps while there is nothing to wait for, and
//   it never decides when a first attempt leaves.
// - The token keeper's thread, km-token, supplies tokens.
// Whichever of the library's threads finishes a call also runs its completion.
//
// Locks
// - `lock` guards the call table, the subchannels and the flags. It is held while sending, which never blocks. The
//   dialers take their own lock inside it, and they never run an event while they hold theirs.
// - `completion_lock` makes completions run one at a time. It is taken only without `lock`, because a completion may
//   submit, which takes `lock` inside it.
//
// Lifetimes. Nothing counts references.
// - A response points into the frame that was received. So on_received runs the completions before it frees the frame,
//   and it takes the finished calls before it lets go of `lock`, so that no other thread can get them.
// - A subchannel lives from on_added to on_removed, which comes after the last event of its address. An event may
//   therefore keep its subchannel while `lock` is released, though the connection may be given up meanwhile.
// - To close, km_channel_stop cancels the calls and joins the timer thread. Then km_dialers_free waits for the events,
//   and so for any completion that one is still running. Only then is anything freed.
#include "client/lib/channel.h"

#include <stdlib.h>

#include <utlist.h>

#include "client/lib/subchannels.h"
#include "common/base/thread.h"

// A finished call keeps a request buffer of up to this size, for the next call in its slot.
enum { KEPT_REQUEST_BYTES = 1024 };
#define TICK_US (25 * KM_US_PER_MS)

struct km_channel {
    pthread_mutex_t lock, completion_lock;
    km_call_table calls;
    km_subchannels subchannels;
    km_dialers *dialers;
    bool stopped;

    pthread_t timer_thread;
    pthread_cond_t wake_timer;
    bool timer_is_idle; // It waits without a deadline, so a new call must wake it.
    bool timer_started; // Used only by the thread that opens or stops the channel.
};

// The context of one dialer's events.
typedef struct {
    km_channel *channel;
    km_subchannel *subchannel;
} event_context;

// The channel on which this thread's submissions are queued without being sent.
static __thread km_channel *batching;
static __thread bool in_completion;

// ---- Completing calls

// What the completions submit is sent only after all of them have run. So a client that submits a new call for each
// response keeps its frames large.
static void run_completions(km_channel *channel, km_pending_call *calls) {
    pthread_mutex_lock(&channel->completion_lock);
    batching = channel;
    in_completion = true;
    for (km_pending_call *call = calls; call; call = call->next) {
        km_buffer_clear(&call->request, KEPT_REQUEST_BYTES);
        call->completion.done(&call->completion, &call->status, call->response);
    }
    in_completion = false;
    batching = NULL;
    pthread_mutex_unlock(&channel->completion_lock);
}

// Whoever may have finished a call must call this before letting go of the lock. It releases the lock meanwhile.
static void complete_and_send(km_channel *channel) {
    km_pending_call *finished = km_call_table_take_finished(&channel->calls);
    if (finished) {
        pthread_mutex_unlock(&channel->lock);
        run_completions(channel, finished);
        pthread_mutex_lock(&channel->lock);
        km_call_table_give_back(&channel->calls, finished);
    }
    km_subchannels_send(&channel->subchannels);
}

// ---- The timer thread

static void expire_calls(km_channel *channel, int64_t now) {
    km_call_table *calls = &channel->calls;
    while (calls->oldest && now - calls->oldest->submitted_us >= calls->timeout_us) {
        km_pending_call *call = calls->oldest;
        km_status cause = call->status;
        if (cause.code == KM_OK && km_subchannels_usable(&channel->subchannels) == 0)
            cause = km_subchannels_failure(&channel->subchannels, channel->dialers);
        call->status = km_fail(KM_DEADLINE, "no answer within the timeout of %lld ms%s%s",
                               (long long)(calls->timeout_us / KM_US_PER_MS), cause.code ? ": " : "", cause.message);
        km_call_table_finish(calls, call);
    }
}

static void fail_calls_without_coordinator(km_channel *channel, int64_t now) {
    km_subchannels *subchannels = &channel->subchannels;
    if (km_subchannels_usable(subchannels) > 0)
        subchannels->last_usable_us = now;
    if (now - subchannels->last_usable_us < KM_CLIENT_RETRY_FOR_US || !channel->calls.queued.first)
        return;

    km_status failure = km_subchannels_failure(subchannels, channel->dialers);
    km_pending_call *call = NULL, *next = NULL;
    DL_FOREACH_SAFE(channel->calls.queued.first, call, next) {
        if (now - call->submitted_us >= KM_CLIENT_RETRY_FOR_US) {
            call->status = failure;
            km_call_table_finish(&channel->calls, call);
        }
    }
}

static void cancel_calls(km_call_table *calls) {
    km_status cancelled = km_fail(KM_CANCELLED, "the client was closed");
    while (calls->oldest) {
        calls->oldest->status = cancelled;
        km_call_table_finish(calls, calls->oldest);
    }
}

static void *run_timer(void *argument) {
    km_channel *channel = argument;
    pthread_mutex_lock(&channel->lock);
    while (!channel->stopped) {
        int64_t now = km_now_us();
        expire_calls(channel, now);
        km_call_table_retry_due(&channel->calls, now);
        bool awaits_reply = km_subchannels_check_health(&channel->subchannels, now);
        fail_calls_without_coordinator(channel, now);
        complete_and_send(channel);

        // The lock was released above, so the signal of km_channel_stop may have come and gone.
        if (channel->stopped)
            break;
        channel->timer_is_idle = !awaits_reply && channel->calls.call_count == 0;
        int64_t wake_us = channel->timer_is_idle ? KM_NEVER : km_now_us() + TICK_US;
        km_thread_wait_until(&channel->wake_timer, &channel->lock, wake_us);
    }

    cancel_calls(&channel->calls);
    complete_and_send(channel);
    pthread_mutex_unlock(&channel->lock);
    return NULL;
}

// ---- The dialers' events

static void on_joined(void *context, const km_peer *peer) {
    const event_context *event = context;
    km_channel *channel = event->channel;
    pthread_mutex_lock(&channel->lock);
    km_subchannel_connected(event->subchannel, peer->id);
    km_subchannels_send(&channel->subchannels);
    pthread_mutex_unlock(&channel->lock);
}

static void on_received(void *context, uint32_t peer, km_message *message) {
    const event_context *event = context;
    km_channel *channel = event->channel;
    pthread_mutex_lock(&channel->lock);
    if (km_subchannel_receive(event->subchannel, peer, km_message_span(message))) {
        complete_and_send(channel);
        // This comes last, because a frame of new calls acknowledges the replies too.
        km_subchannel_acknowledge(event->subchannel);
    }
    pthread_mutex_unlock(&channel->lock);
    km_message_free(&message);
}

static void on_left(void *context, uint32_t peer) {
    (void)peer;
    const event_context *event = context;
    km_channel *channel = event->channel;
    pthread_mutex_lock(&channel->lock);
    km_subchannel_disconnected(event->subchannel);
    complete_and_send(channel);
    pthread_mutex_unlock(&channel->lock);
}

static km_link_events on_added(void *context, km_dialer *dialer, const char *url) {
    km_channel *channel = context;
    event_context *event = KM_NEW(event_context);
    event->channel = channel;
    pthread_mutex_lock(&channel->lock);
    event->subchannel = km_subchannel_add(&channel->subchannels, dialer, url);
    pthread_mutex_unlock(&channel->lock);
    return (km_link_events){.joined = on_joined, .received = on_received, .left = on_left, .context = event};
}

static void on_removed(void *context, void *events_context) {
    km_channel *channel = context;
    event_context *event = events_context;
    pthread_mutex_lock(&channel->lock);
    km_subchannel_remove(event->subchannel);
    pthread_mutex_unlock(&channel->lock);
    free(event);
}

// ---- Submitting calls

static KM_RESULT admit(const km_channel *channel, const km_submission *submission) {
    const km_data_request *data = submission->data;
    size_t len = submission->encoded.len;
    if (data)
        len = data->key.len + data->input.len + data->associated_data.len + data->context.len + data->signature.len;
    if (len > KM_MAX_REQUEST_BYTES)
        return km_fail(KM_INVALID,
                       "the request is too large: %zu bytes, where the limit is %d of input and %d of associated data",
                       len, KM_MAX_INPUT_BYTES, KM_MAX_ASSOCIATED_BYTES);
    if (channel->stopped)
        return km_fail(KM_CANCELLED, "the client was closed");
    return km_call_table_check_room(&channel->calls, len);
}

km_status km_channel_submit(km_channel *channel, const km_submission *submission) {
    pthread_mutex_lock(&channel->lock);
    km_status status = admit(channel, submission);
    if (status.code == KM_OK) {
        km_call_table_add(&channel->calls, submission);
        if (batching != channel)
            km_subchannels_send(&channel->subchannels);
        if (channel->timer_is_idle)
            pthread_cond_signal(&channel->wake_timer);
        channel->timer_is_idle = false;
    }
    pthread_mutex_unlock(&channel->lock);
    return status;
}

void km_channel_begin_batch(km_channel *channel) {
    batching = channel;
}

void km_channel_end_batch(km_channel *channel) {
    batching = NULL;
    pthread_mutex_lock(&channel->lock);
    km_subchannels_send(&channel->subchannels);
    pthread_mutex_unlock(&channel->lock);
}

km_status km_channel_may_block(void) {
    if (in_completion)
        return km_fail(KM_PRECONDITION, "a callback must not make a blocking call; use km_submit there");
    return KM_SUCCESS;
}

// ---- For the token keeper

bool km_channel_await_token_need(km_channel *channel, int64_t until_us) {
    pthread_mutex_lock(&channel->lock);
    while (!channel->stopped && !channel->calls.awaiting_token.first && km_now_us() < until_us)
        km_thread_wait_until(&channel->calls.needs_token, &channel->lock, until_us);
    bool running = !channel->stopped;
    pthread_mutex_unlock(&channel->lock);
    return running;
}

void km_channel_set_token(km_channel *channel, km_span token) {
    pthread_mutex_lock(&channel->lock);
    km_call_table_set_token(&channel->calls, token);
    complete_and_send(channel);
    pthread_mutex_unlock(&channel->lock);
}

void km_channel_fail_token(km_channel *channel, const km_status *status) {
    pthread_mutex_lock(&channel->lock);
    km_call_table_fail_all(&channel->calls, &channel->calls.awaiting_token, status);
    complete_and_send(channel);
    pthread_mutex_unlock(&channel->lock);
}

// ---- Opening and closing

km_status km_channel_open(const km_channel_config *config, km_channel **out) {
    KM_AUTO_PTR(km_channel) channel = KM_NEW(km_channel);
    *channel = (km_channel){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .completion_lock = PTHREAD_MUTEX_INITIALIZER,
                            .wake_timer = PTHREAD_COND_INITIALIZER,
                            .subchannels = {.calls = &channel->calls, .namespace = km_secret_copy(config->namespace)}};
    km_call_table_init(&channel->calls, config->timeout_ms * KM_US_PER_MS, config->token, config->token_can_change);

    km_dialers_config dialers = {.urls = config->urls,
                                 .tls = config->tls,
                                 .server_name = config->server_name,
                                 .added = on_added,
                                 .removed = on_removed,
                                 .context = channel};
    KM_TRY(km_dialers_open(&dialers, &channel->dialers));
    KM_TRY(km_thread_start("km-clock", run_timer, channel, &channel->timer_thread));
    channel->timer_started = true;

    *out = channel;
    channel = NULL;
    return KM_SUCCESS;
}

void km_channel_stop(km_channel *channel) {
    pthread_mutex_lock(&channel->lock);
    channel->stopped = true;
    pthread_cond_signal(&channel->wake_timer);
    pthread_cond_signal(&channel->calls.needs_token);
    pthread_mutex_unlock(&channel->lock);

    if (channel->timer_started)
        pthread_join(channel->timer_thread, NULL);
    channel->timer_started = false;
}

void km_channel_free(km_channel **channel) {
    km_channel *self = *channel;
    if (!self)
        return;
    km_channel_stop(self);
    km_dialers_free(&self->dialers);

    km_subchannels_free(&self->subchannels);
    km_call_table_free(&self->calls);
    pthread_cond_destroy(&self->wake_timer);
    pthread_mutex_destroy(&self->completion_lock);
    pthread_mutex_destroy(&self->lock);
    free(self);
    *channel = NULL;
}
