// The threads that sleep while another polls for their replies. The channel's lock guards all of this.
//
// A thread that is woken while the lock is held runs straight into that lock, and costs two more context switches. So
// waking takes two steps: it is decided under the lock, and done after the lock has been released.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "common/base/status.h"

// A thread that waits for its blocking calls. It lives on that thread's stack.
typedef struct km_waiter {
    size_t calls_left;
    bool is_asleep; // It is among the sleepers, and nobody has decided to wake it.
    sem_t wake;
    struct km_waiter *prev, *next;
    int cancel_state;
} km_waiter;

// Start with {0}.
typedef struct {
    km_waiter *sleepers;
    km_waiter *to_wake;
    size_t resuming; // How many are being woken, and have not yet taken the lock again. It may be too low.
} km_waiters;

// Decides to wake it, if it sleeps. One of the next two must follow before the lock is released.
void km_waiters_mark(km_waiters *all, km_waiter *waiter);
void km_waiters_wake_marked(km_waiters *all);
void km_waiters_unlock_and_wake(km_waiters *all, pthread_mutex_t *lock);

// Releases the lock until this thread is woken, or until that km_now_us time.
void km_waiters_sleep(km_waiters *all, km_waiter *waiter, pthread_mutex_t *lock, int64_t until_us);
