// Starting threads that leave signals to the main one, and waiting on the monotonic clock.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "common/base/clock.h"
#include "common/base/status.h"

#define KM_NEVER INT64_MAX

// Blocks all signals but faults, which new threads then inherit. Returns the mask to put back.
sigset_t km_thread_block_signals(void);
// `name` shows in ps and has at most 15 characters.
KM_RESULT km_thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *out);
// Waits for a signal on the condition, at most until a km_now_us time, which may be KM_NEVER.
void km_thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_us);
// Takes one post of the semaphore. False if none has come by that time.
bool km_thread_wait_for_post(sem_t *semaphore, int64_t deadline_us);
