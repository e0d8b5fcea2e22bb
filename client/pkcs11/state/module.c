#include "client/pkcs11/state/module.h"

#include "client/lib/host_process.h"

km_ck_module_state km_ck_module;

static void note_fork(km_host_lock *lock) {
    (void)lock;
    km_ck_module.inherited |= km_ck_module.initialized;
}

static km_host_lock lock = {.mutex = PTHREAD_MUTEX_INITIALIZER, .in_child = note_fork};
static bool is_registered;

// It runs after libkeymill's constructor, which has a priority.
__attribute__((constructor)) static void register_lock(void) {
    is_registered = km_host_lock_register(&lock).code == KM_OK;
}

bool km_ck_module_is_usable(void) {
    return is_registered;
}

bool km_ck_lock(void) {
    return pthread_mutex_lock(&lock.mutex) == 0;
}

void km_ck_unlock(const bool *locked) {
    if (*locked)
        pthread_mutex_unlock(&lock.mutex);
}
