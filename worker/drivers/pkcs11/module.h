// A vendor's PKCS#11 library. It is loaded once and stays, since a root key and a backend may share it.
#pragma once

#include <p11-kit/pkcs11.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/base/status.h"

typedef struct km_p11_module {
    CK_FUNCTION_LIST *calls;
    // Calls share it for reading, so they never wait for each other. Only a restart takes it for writing.
    pthread_rwlock_t running;
    _Atomic uint64_t restarts; // Sessions from before the last restart are not valid.
    int64_t restarted_us;
    pthread_mutex_t refreshing; // For the next. It is taken before `running`.
    int64_t next_refresh_us;
    struct km_p11_module *next;
} km_p11_module;

KM_RESULT km_p11_module_load(const char *path, km_p11_module **out);
// Finalizes and initializes it, since many modules look for tokens only then. It does nothing, and gives false, while a
// call is running or within a second of the last restart.
bool km_p11_module_restart(km_p11_module *module);
// Restarts a module that is in use, so that it sees what other processes have made. New calls wait while those in
// flight end. True if it has restarted more often than `seen_restarts` by now; false if it is too soon, or a call did
// not end.
bool km_p11_module_refresh(km_p11_module *module, uint64_t seen_restarts);

// A failure that names the call and PKCS#11's result.
KM_RESULT km_p11_fail(km_code code, const char *call, CK_RV result);
