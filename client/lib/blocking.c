#include "client/lib/blocking.h"

typedef struct {
    km_countdown countdown;
    km_status status;
    km_secret response;
} waiter;

void km_countdown_tick(km_countdown *countdown) {
    pthread_mutex_lock(&countdown->lock);
    countdown->left--;
    // The signal is sent under the lock, because the countdown is on the stack of the thread that it wakes.
    if (countdown->left == 0)
        pthread_cond_signal(&countdown->at_zero);
    pthread_mutex_unlock(&countdown->lock);
}

void km_countdown_wait(km_countdown *countdown, long ticks) {
    pthread_mutex_lock(&countdown->lock);
    countdown->left += ticks;
    while (countdown->left > 0)
        pthread_cond_wait(&countdown->at_zero, &countdown->lock);
    pthread_mutex_unlock(&countdown->lock);
}

static void wake_waiter(const km_completion *completion, const km_status *status, km_span response) {
    waiter *waiting = completion->context;
    waiting->status = *status;
    if (status->code == KM_OK)
        waiting->response = km_secret_copy(response);
    km_countdown_tick(&waiting->countdown);
}

km_status km_blocking_call(km_channel *channel, km_submission submission, km_secret *response) {
    waiter waiting = {.countdown = KM_COUNTDOWN_INIT};
    submission.completion = (km_completion){.done = wake_waiter, .context = &waiting};
    KM_TRY(km_channel_may_block());
    KM_TRY(km_channel_submit(channel, &submission));

    km_countdown_wait(&waiting.countdown, 1);
    KM_TRY(waiting.status);
    *response = waiting.response;
    return KM_SUCCESS;
}

km_status km_blocking_rpc(km_channel *channel, km_submission submission, const void *request, km_arena *arena,
                          void *response) {
    KM_AUTO(km_buffer) encoded = {0};
    KM_AUTO(km_secret) answer = {0};
    if (request)
        km_pack(request, &encoded);
    submission.encoded = km_buffer_span(&encoded);
    KM_TRY(km_blocking_call(channel, submission, &answer));
    if (!response)
        return KM_SUCCESS;
    return km_unpack(km_methods[submission.method].response, km_secret_span(&answer), arena, response);
}
