// Submitting calls, and taking turns to poll for their replies.
#include <sys/epoll.h>

#include "client/lib/channel_state.h"
#include "client/lib/deadlines.h"
#include "client/lib/dialling.h"
#include "common/base/fallible.h"
#include "common/base/thread.h"

// While there is something to wait for, deadlines, backoff and pings are checked this often. No first attempt and no
// reply waits for a tick.
enum { TICK_MS = 25 };
enum { MAX_EVENTS = 64 };
// How long after a deadline the thread that polls is taken to be held up.
#define POLLER_IS_LATE_US (500 * KM_US_PER_MS)

// The channel whose completions this thread is running.
static KM_THREAD_LOCAL km_channel *in_callback_of;

// ---- Polling

static bool needs_polling(const km_channel *channel) {
    return channel->calls.call_count > 0 || km_subchannels_need_polling(&channel->subchannels);
}

static void unlock(km_channel *channel) {
    km_waiters_unlock_and_wake(&channel->calls.waiters, &channel->lock.mutex);
}

// A thread that is resuming comes here in its turn, unless it polls. But it may be held up, as by a signal handler, so
// the channel's own thread looks again after a tick.
static void wake_next_poller(km_channel *channel) {
    km_waiters *waiters = &channel->calls.waiters;
    if (channel->has_poller || (!waiters->sleepers && !needs_polling(channel)))
        return;
    if (waiters->resuming == 0 && waiters->sleepers)
        km_waiters_mark(waiters, waiters->sleepers);

    if (waiters->resuming == 0) {
        pthread_cond_signal(&channel->wake_own_thread);
    } else if (!channel->look_again_us) {
        channel->look_again_us = km_now_us() + TICK_MS * KM_US_PER_MS;
        pthread_cond_signal(&channel->wake_own_thread);
    }
}

static void wake_for_callbacks(km_channel *channel) {
    if (channel->calls.finished.first)
        pthread_cond_signal(&channel->wake_own_thread);
}

void km_channel_wake_next(km_channel *channel) {
    wake_for_callbacks(channel);
    wake_next_poller(channel);
    km_waiters_wake_marked(&channel->calls.waiters);
}

// Otherwise the first thread to resume would fill the window with a frame of one call. Sending when half of them are
// back keeps two frames in flight, so the cluster works on one while the threads prepare the other.
static void send_unless_more_is_coming(km_channel *channel) {
    if (channel->calls.queued.count >= channel->calls.waiters.resuming)
        km_subchannels_send(&channel->subchannels);
}

// Acknowledgements come last, because a frame of new calls acknowledges the replies too.
static void send_what_is_due(km_channel *channel) {
    send_unless_more_is_coming(channel);
    km_subchannels_acknowledge(&channel->subchannels);
}

// It releases the lock while it waits. The caller then sends what is due.
static void poll_once(km_channel *channel) {
    km_subchannels *subchannels = &channel->subchannels;
    km_dialling_maintain(subchannels, km_now_us());

    struct epoll_event events[MAX_EVENTS];
    int epoll_fd = subchannels->settings.epoll_fd;
    channel->has_poller = true;
    unlock(channel);
    int count = epoll_wait(epoll_fd, events, MAX_EVENTS, TICK_MS);
    pthread_mutex_lock(&channel->lock.mutex);
    channel->has_poller = false;

    // Events come before timers, so that a process which got no CPU for a while does not blame the coordinators.
    int64_t now = km_now_us();
    bool is_tick = now >= channel->next_tick_us;
    // Calls are held back for threads that are resuming only until a tick.
    if (is_tick)
        channel->calls.waiters.resuming = 0;
    for (int i = 0; i < count; i++)
        km_subchannel_serve(KM_CONTAINER(events[i].data.ptr, km_subchannel, connection), events[i].events, now);
    if (is_tick) {
        channel->next_tick_us = now + TICK_MS * KM_US_PER_MS;
        km_call_table_retry_due(&channel->calls, now);
        km_subchannels_check_health(subchannels, now);
        km_deadlines_enforce(subchannels, now);
    }
}

// ---- The channel's own thread

// What the completions submit is sent only after all of them have run. So a client that submits a new call for each
// response keeps its frames large. Returns as km_channel_serve does.
static bool run_callbacks(km_channel *channel) {
    km_pending_call *calls = km_call_table_take_finished(&channel->calls);
    unlock(channel);
    in_callback_of = channel;
    for (const km_pending_call *call = calls; call; call = call->next) {
        call->completion.done(&call->completion, &call->status, km_buffer_span(&call->bytes));
        if (!in_callback_of)
            return false;
    }
    in_callback_of = NULL;
    pthread_mutex_lock(&channel->lock.mutex);
    km_call_table_give_back(&channel->calls, calls);
    return true;
}

void km_channel_leave_callback(void) {
    in_callback_of = NULL;
}

static bool caller_will_poll(const km_channel *channel) {
    return channel->has_poller || channel->calls.waiters.sleepers || channel->calls.waiters.resuming > 0;
}

static void stand_by(km_channel *channel) {
    km_waiters_wake_marked(&channel->calls.waiters);
    if (!channel->look_again_us) {
        pthread_cond_wait(&channel->wake_own_thread, &channel->lock.mutex);
    } else if (km_now_us() < channel->look_again_us) {
        km_thread_wait_until(&channel->wake_own_thread, &channel->lock.mutex, channel->look_again_us);
    } else {
        channel->look_again_us = 0;
        channel->calls.waiters.resuming = 0;
        km_subchannels_send(&channel->subchannels);
        wake_next_poller(channel);
    }
}

bool km_channel_serve(km_channel *channel) {
    while (!channel->closing || channel->calls.finished.first) {
        if (!channel->calls.finished.first) {
            if (caller_will_poll(channel) || !needs_polling(channel)) {
                stand_by(channel);
                continue;
            }
            poll_once(channel);
            wake_next_poller(channel);
        }
        if (channel->calls.finished.first && !run_callbacks(channel))
            return false;
        send_what_is_due(channel);
    }
    km_waiters_wake_marked(&channel->calls.waiters);
    return true;
}

// ---- Submitting calls

// A thread that was cancelled in a system call of ours would leave the lock held, or its waiter on a list.
static int lock_uncancellably(km_channel *channel) {
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&channel->lock.mutex);
    return cancel_state;
}

static void wake_next_and_unlock(km_channel *channel, int cancel_state) {
    wake_for_callbacks(channel);
    wake_next_poller(channel);
    unlock(channel);
    pthread_setcancelstate(cancel_state, NULL);
}

// In the child of a fork, nothing may touch the calls or the waiters before this.
static KM_RESULT make_ready(km_channel *channel) {
    if (channel->closing)
        return km_fail(KM_CANCELLED, "the client was closed");
    return channel->started ? KM_SUCCESS : km_channel_start(channel);
}

static KM_RESULT add_asynchronous_call(km_channel *channel, const km_submission *submission) {
    KM_TRY(make_ready(channel));
    return km_call_table_add(&channel->calls, submission, NULL);
}

km_status km_channel_submit(km_channel *channel, const km_submission *submission) {
    if (in_callback_of == channel) {
        pthread_mutex_lock(&channel->lock.mutex);
        km_status status = add_asynchronous_call(channel, submission);
        pthread_mutex_unlock(&channel->lock.mutex);
        return status;
    }

    int cancel_state = lock_uncancellably(channel);
    km_status status = add_asynchronous_call(channel, submission);
    km_subchannels_send(&channel->subchannels);
    wake_next_and_unlock(channel, cancel_state);
    return status;
}

km_status km_channel_begin_calls(km_channel *channel, km_waiter *waiter) {
    if (in_callback_of)
        return km_fail(KM_PRECONDITION, "a callback must not make a blocking call; use km_submit there");
    *waiter = (km_waiter){.cancel_state = lock_uncancellably(channel)};
    km_status status = make_ready(channel);
    if (status.code != KM_OK)
        wake_next_and_unlock(channel, waiter->cancel_state);
    return status;
}

km_status km_channel_add_call(km_channel *channel, km_waiter *waiter, const km_submission *submission) {
    return km_call_table_add(&channel->calls, submission, waiter);
}

// The thread that polls may be the host's, and stay in a signal handler for good. Deadlines must hold even then.
static void sleep_while_another_polls(km_channel *channel, km_waiter *waiter) {
    int64_t until_us = channel->calls.oldest->submitted_us + channel->calls.timeout_us + POLLER_IS_LATE_US;
    km_waiters_sleep(&channel->calls.waiters, waiter, &channel->lock.mutex, until_us);
    if (waiter->calls_left > 0 && km_now_us() >= until_us)
        km_deadlines_enforce(&channel->subchannels, km_now_us());
    if (channel->calls.waiters.resuming == 0)
        km_subchannels_send(&channel->subchannels);
}

void km_channel_await_calls(km_channel *channel, km_waiter *waiter) {
    send_unless_more_is_coming(channel);
    while (waiter->calls_left > 0) {
        wake_for_callbacks(channel);
        if (channel->has_poller) {
            sleep_while_another_polls(channel, waiter);
        } else {
            poll_once(channel);
            send_what_is_due(channel);
        }
    }
    wake_next_and_unlock(channel, waiter->cancel_state);
}

// ---- For the token keeper

bool km_channel_await_token_need(km_channel *channel, int64_t until_us) {
    pthread_mutex_lock(&channel->lock.mutex);
    while (!channel->closing && !channel->calls.awaiting_token.first && km_now_us() < until_us)
        km_thread_wait_until(&channel->calls.needs_token, &channel->lock.mutex, until_us);
    bool running = !channel->closing;
    pthread_mutex_unlock(&channel->lock.mutex);
    return running;
}

km_status km_channel_set_token(km_channel *channel, km_span token) {
    int cancel_state = lock_uncancellably(channel);
    km_status status = km_call_table_set_token(&channel->calls, token);
    km_subchannels_send(&channel->subchannels);
    wake_next_and_unlock(channel, cancel_state);
    return status;
}

km_status km_channel_copy_token(km_channel *channel, km_secret *out) {
    int cancel_state = lock_uncancellably(channel);
    km_status status = km_secret_try_copy(km_secret_span(&channel->calls.token), out);
    wake_next_and_unlock(channel, cancel_state);
    return status;
}

void km_channel_fail_token(km_channel *channel, const km_status *status) {
    int cancel_state = lock_uncancellably(channel);
    km_call_table_fail_all(&channel->calls, &channel->calls.awaiting_token, status);
    wake_next_and_unlock(channel, cancel_state);
}
