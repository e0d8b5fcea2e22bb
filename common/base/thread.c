#include "common/base/thread.h"

#include <errno.h>

sigset_t km_thread_block_signals(void) {
    static const int faults[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < KM_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    return before;
}

km_status km_thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *out) {
    sigset_t before = km_thread_block_signals();
    int error = pthread_create(out, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        errno = error;
        return km_fail(KM_INTERNAL, "cannot start the thread %s: %m", name);
    }
    pthread_setname_np(*out, name);
    return KM_SUCCESS;
}

void km_thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_us) {
    // Waiting for an hour at most avoids overflow. Callers check their condition again anyway.
    struct timespec deadline = km_timespec(KM_MIN(deadline_us, km_now_us() + 3600 * KM_US_PER_SECOND));
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline);
}

// ThreadSanitizer does not know sem_clockwait. So this waits by the wall clock, and then checks the other one.
bool km_thread_wait_for_post(sem_t *semaphore, int64_t deadline_us) {
    do {
        struct timespec until = km_timespec(km_unix_us() + KM_MIN(deadline_us - km_now_us(), KM_US_PER_SECOND));
        if (sem_timedwait(semaphore, &until) == 0)
            return true;
    } while (km_now_us() < deadline_us);
    return false;
}
