#include "worker/drivers/pkcs11/module.h"

#include <p11-kit/p11-kit.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/pkcs11/library.h"

// A refresh costs every session and a login, and a caller can ask for a missing key as often as it likes.
#define REFRESH_INTERVAL_US (5 * KM_US_PER_SECOND)
// A call may hang, or take minutes to make a key. The others are held up for this long at most, and then left in peace.
#define REFRESH_WAIT_US KM_US_PER_SECOND
#define REFRESH_BACKOFF_US (15 * KM_US_PER_SECOND)

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static km_p11_module *loaded;

km_status km_p11_fail(km_code code, const char *call, CK_RV result) {
    return km_fail(code, "the token answered %s with 0x%lx: %s", call, result, p11_kit_strerror(result));
}

static KM_RESULT initialize(CK_FUNCTION_LIST *calls) {
    CK_RV result = calls->C_Initialize(&(CK_C_INITIALIZE_ARGS){.flags = CKF_OS_LOCKING_OK});
    if (result == CKR_OK || result == CKR_CRYPTOKI_ALREADY_INITIALIZED)
        return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE, "the PKCS#11 module does not start (0x%lx: %s); check its own configuration", result,
                   p11_kit_strerror(result));
}

static KM_RESULT load_locked(const char *path, km_p11_module **out) {
    CK_FUNCTION_LIST *calls = NULL;
    KM_TRY(km_pkcs11_load(path, &calls));

    LL_SEARCH_SCALAR(loaded, *out, calls, calls);
    if (*out)
        return KM_SUCCESS;

    KM_TRY(initialize(calls));
    km_p11_module *module = KM_NEW(km_p11_module);
    module->calls = calls;
    // By default readers go first, and a module that is never idle could never be refreshed.
    module->running = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    pthread_mutex_init(&module->refreshing, NULL);
    LL_PREPEND(loaded, module);
    *out = module;
    return KM_SUCCESS;
}

km_status km_p11_module_load(const char *path, km_p11_module **out) {
    pthread_mutex_lock(&loading);
    km_status status = load_locked(path, out);
    pthread_mutex_unlock(&loading);
    return status;
}

static bool restart_locked(km_p11_module *module) {
    module->calls->C_Finalize(NULL);
    module->restarts++;
    module->restarted_us = km_now_us();
    return initialize(module->calls).code == KM_OK;
}

bool km_p11_module_restart(km_p11_module *module) {
    if (pthread_rwlock_trywrlock(&module->running) != 0)
        return false;
    bool is_due = module->restarts == 0 || km_now_us() - module->restarted_us >= KM_US_PER_SECOND;
    bool started = is_due && restart_locked(module);
    pthread_rwlock_unlock(&module->running);
    return started;
}

bool km_p11_module_refresh(km_p11_module *module, uint64_t seen_restarts) {
    pthread_mutex_lock(&module->refreshing);
    if (module->restarts == seen_restarts && km_now_us() >= module->next_refresh_us) {
        struct timespec deadline = km_timespec(km_unix_us() + REFRESH_WAIT_US);
        bool is_idle = pthread_rwlock_timedwrlock(&module->running, &deadline) == 0;
        if (is_idle) {
            restart_locked(module); // If it does not start, the next session finds that out.
            pthread_rwlock_unlock(&module->running);
        }
        module->next_refresh_us = km_now_us() + (is_idle ? REFRESH_INTERVAL_US : REFRESH_BACKOFF_US);
    }
    pthread_mutex_unlock(&module->refreshing);
    return module->restarts != seen_restarts;
}
