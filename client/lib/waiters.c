#include "client/lib/waiters.h"

#include <utlist.h>

#include "common/base/thread.h"

void km_waiters_mark(km_waiters *all, km_waiter *waiter) {
    if (!waiter->is_asleep)
        return;
    waiter->is_asleep = false;
    DL_DELETE(all->sleepers, waiter);
    DL_APPEND(all->to_wake, waiter);
    all->resuming++;
}

static km_waiter *take_marked(km_waiters *all) {
    km_waiter *first = all->to_wake;
    all->to_wake = NULL;
    return first;
}

// A waiter may be gone as soon as it has been woken.
static void wake(km_waiter *first) {
    for (km_waiter *next = NULL; first; first = next) {
        next = first->next;
        sem_post(&first->wake);
    }
}

void km_waiters_wake_marked(km_waiters *all) {
    wake(take_marked(all));
}

void km_waiters_unlock_and_wake(km_waiters *all, pthread_mutex_t *lock) {
    km_waiter *marked = take_marked(all);
    pthread_mutex_unlock(lock);
    wake(marked);
}

void km_waiters_sleep(km_waiters *all, km_waiter *waiter, pthread_mutex_t *lock, int64_t until_us) {
    sem_init(&waiter->wake, 0, 0);
    waiter->is_asleep = true;
    DL_APPEND(all->sleepers, waiter);
    km_waiters_unlock_and_wake(all, lock);
    bool was_woken = km_thread_wait_for_post(&waiter->wake, until_us);
    pthread_mutex_lock(lock);

    if (waiter->is_asleep) {
        waiter->is_asleep = false;
        DL_DELETE(all->sleepers, waiter);
    } else {
        // If the time ran out just as it was marked, the post is still on its way to this stack.
        if (!was_woken) {
            pthread_mutex_unlock(lock);
            km_thread_wait_for_post(&waiter->wake, KM_NEVER);
            pthread_mutex_lock(lock);
        }
        all->resuming -= all->resuming > 0;
    }
    sem_destroy(&waiter->wake);
}
