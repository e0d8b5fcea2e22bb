// Waiting for calls on the caller's thread.
#pragma once

#include <pthread.h>

#include "client/lib/channel.h"
#include "common/formats/protobuf.h"

// A latch that opens when a number of calls have completed. Start with KM_COUNTDOWN_INIT.
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t at_zero;
    long left;
} km_countdown;
#define KM_COUNTDOWN_INIT \
    { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0 }

void km_countdown_tick(km_countdown *countdown);
// Returns once it has ticked that many times. Ticks that came before the wait count too.
void km_countdown_wait(km_countdown *countdown, long ticks);

// Submits the call, with a completion of its own, and copies the encoded response.
KM_RESULT km_blocking_call(km_channel *channel, km_submission submission, km_secret *response);
// The same with protobuf-c messages, as km_rpc.
KM_RESULT km_blocking_rpc(km_channel *channel, km_submission submission, const void *request, km_arena *arena,
                          void *response);
