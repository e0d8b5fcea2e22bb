// The order of the locks is `registry`, then `lookups`, then `openssl_users`, then the clients' own.
#include "client/lib/host_process.h"

#include <stdatomic.h>
#include <stdlib.h>

#include <openssl/ssl.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/fallible.h"

// A look-up that lasts this long is waiting for a name server, and holds no lock while it does.
#define FORK_WAITS_FOR_LOOKUPS_US KM_US_PER_SECOND
// The limit is for a signal handler that forks on a thread which is using OpenSSL itself.
#define FORK_WAITS_FOR_OPENSSL_US (5 * KM_US_PER_SECOND)
// The limit is for a signal handler that calls exit on a thread which holds one of the locks itself.
#define EXIT_WAITS_FOR_LOCKS_US (5 * KM_US_PER_SECOND)

static pthread_mutex_t registry = PTHREAD_MUTEX_INITIALIZER;
static km_host_lock *locks;
static pthread_rwlock_t lookups = PTHREAD_RWLOCK_INITIALIZER;
// It prefers its writer, since otherwise threads that overlap all the time would keep a fork out.
static pthread_rwlock_t openssl_users = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Atomic(OSSL_LIB_CTX *) own_library;
static bool fork_holds_lookups, fork_holds_openssl_users, handles_fork;
static atomic_bool handles_exit, exiting;

// ---- Fork

static void before_fork(void) {
    pthread_mutex_lock(&registry);
    struct timespec deadline = km_timespec(km_unix_us() + FORK_WAITS_FOR_LOOKUPS_US);
    fork_holds_lookups = pthread_rwlock_timedwrlock(&lookups, &deadline) == 0;
    deadline = km_timespec(km_unix_us() + FORK_WAITS_FOR_OPENSSL_US);
    fork_holds_openssl_users = pthread_rwlock_timedwrlock(&openssl_users, &deadline) == 0;
    for (km_host_lock *lock = locks; lock; lock = lock->next)
        pthread_mutex_lock(&lock->mutex);
}

static void after_fork_in_parent(void) {
    for (km_host_lock *lock = locks; lock; lock = lock->next)
        pthread_mutex_unlock(&lock->mutex);
    if (fork_holds_openssl_users)
        pthread_rwlock_unlock(&openssl_users);
    if (fork_holds_lookups)
        pthread_rwlock_unlock(&lookups);
    pthread_mutex_unlock(&registry);
}

static void after_fork_in_child(void) {
    for (km_host_lock *lock = locks; lock; lock = lock->next) {
        lock->in_child(lock);
        pthread_mutex_unlock(&lock->mutex);
    }
    // They cannot be unlocked, because each records the thread id of its writer, and that id is the parent's.
    lookups = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    openssl_users = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    pthread_mutex_unlock(&registry);
}

// If this waited for the first client, another thread could fork while that client was being registered.
// The priority puts it before the constructor of the PKCS#11 module, which registers a lock.
__attribute__((constructor(101))) static void handle_fork(void) {
    handles_fork = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

km_status km_host_lock_register(km_host_lock *lock) {
    if (!handles_fork)
        return KM_OUT_OF_MEMORY;
    pthread_mutex_lock(&registry);
    DL_APPEND(locks, lock);
    pthread_mutex_unlock(&registry);
    return KM_SUCCESS;
}

void km_host_lock_unregister(km_host_lock *lock) {
    pthread_mutex_lock(&registry);
    if (lock->prev)
        DL_DELETE(locks, lock);
    pthread_mutex_unlock(&registry);
}

void km_host_begin_lookup(void) {
    pthread_rwlock_rdlock(&lookups);
}

void km_host_end_lookup(void) {
    pthread_rwlock_unlock(&lookups);
}

// ---- Exit

// Whoever takes a client's lock after this has had it sees the flag, and so stays out of OpenSSL.
static void leave_openssl(void) {
    exiting = true;
    struct timespec deadline = km_timespec(km_unix_us() + EXIT_WAITS_FOR_LOCKS_US);
    if (pthread_mutex_timedlock(&registry, &deadline) != 0)
        return;
    if (pthread_rwlock_timedwrlock(&openssl_users, &deadline) == 0)
        pthread_rwlock_unlock(&openssl_users);
    for (km_host_lock *lock = locks; lock; lock = lock->next)
        if (pthread_mutex_timedlock(&lock->mutex, &deadline) == 0)
            pthread_mutex_unlock(&lock->mutex);
    pthread_mutex_unlock(&registry);
}

km_status km_host_start_openssl(void) {
    if (exiting)
        return KM_HOST_IS_EXITING;
    if (handles_exit)
        return KM_SUCCESS;

    // Exit handlers run in reverse order, so OpenSSL has to register its own first. Two threads may both register
    // ours, which does no harm.
    if (!OPENSSL_init_ssl(0, NULL))
        return km_fail_openssl("start");
    if (atexit(leave_openssl) != 0)
        return KM_OUT_OF_MEMORY;
    handles_exit = true;
    return KM_SUCCESS;
}

bool km_host_is_exiting(void) {
    return exiting;
}

// ---- OpenSSL outside a client's lock

bool km_host_begin_openssl(void) {
    pthread_rwlock_rdlock(&openssl_users);
    if (!exiting)
        return true;
    pthread_rwlock_unlock(&openssl_users);
    return false;
}

void km_host_end_openssl(void) {
    pthread_rwlock_unlock(&openssl_users);
}

// It is never freed, because threads of the host keep state for it until they end.
km_status km_host_make_own_library(void) {
    if (own_library)
        return KM_SUCCESS;
    OSSL_LIB_CTX *made = OSSL_LIB_CTX_new(), *none = NULL;
    if (!made)
        return KM_OUT_OF_MEMORY;
    if (!atomic_compare_exchange_strong(&own_library, &none, made))
        OSSL_LIB_CTX_free(made);
    return KM_SUCCESS;
}

OSSL_LIB_CTX *km_host_use_own_library(void) {
    return own_library && !exiting ? OSSL_LIB_CTX_set0_default(own_library) : NULL;
}
