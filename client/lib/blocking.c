#include "client/lib/blocking.h"

typedef struct {
    km_countdown countdown;
    km_status status;
    km_secret response;
} outcome;

void km_countdown_tick(km_countdown *countdown) {
    pthread_mutex_lock(&countdown->lock);
    if (--countdown->left == 0)
        pthread_cond_signal(&countdown->at_zero);
    pthread_mutex_unlock(&countdown->lock);
}

void km_countdown_wait(km_countdown *countdown, long ticks) {
    pthread_mutex_lock(&countdown->lock);
    for (countdown->left += ticks; countdown->left > 0;)
        pthread_cond_wait(&countdown->at_zero, &countdown->lock);
    pthread_mutex_unlock(&countdown->lock);
}

static void keep_outcome(const km_receiver *receiver, const km_status *status, km_span response) {
    outcome *kept = receiver->context;
    kept->status = *status;
    if (status->code == KM_OK)
        kept->response = km_secret_copy(response);
    km_countdown_tick(&kept->countdown);
}

km_status km_blocking_call(km_exchange *exchange, km_submission submission, km_secret *response) {
    outcome kept = {.countdown = KM_COUNTDOWN_INIT};
    submission.receiver = (km_receiver){.done = keep_outcome, .context = &kept};
    KM_TRY(km_exchange_may_block());
    KM_TRY(km_exchange_submit(exchange, &submission));
    km_countdown_wait(&kept.countdown, 1);
    KM_TRY(kept.status);
    *response = kept.response;
    return KM_SUCCESS;
}

km_status km_blocking_rpc(km_exchange *exchange, km_submission submission, const void *request, km_arena *arena,
                          void *response) {
    KM_AUTO(km_buffer) encoded = {0};
    KM_AUTO(km_secret) answer = {0};
    if (request)
        km_pack(request, &encoded);
    submission.encoded = km_buffer_span(&encoded);
    KM_TRY(km_blocking_call(exchange, submission, &answer));
    return response ? km_unpack(km_methods[submission.method].response, km_secret_span(&answer), arena, response)
                    : KM_SUCCESS;
}
