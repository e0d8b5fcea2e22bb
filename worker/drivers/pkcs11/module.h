// A vendor's PKCS#11 library. It is loaded once and stays, since a root key and a backend may share it.
#pragma once

#include <p11-kit/pkcs11.h>
#include <pthread.h>

#include "common/base/status.h"

typedef struct km_p11_module {
    CK_FUNCTION_LIST *calls;
    // Calls share it for reading, so they never wait for each other. Only a restart takes it for writing.
    pthread_rwlock_t running;
    uint64_t restarts; // Sessions from before the last restart are not valid.
    int64_t restarted_us;
    struct km_p11_module *next;
} km_p11_module;

KM_RESULT km_p11_module_load(const char *path, km_p11_module **out);
// Finalizes and initializes it, since many modules look for tokens only then. It does nothing, and gives false, while a
// call is running or within a second of the last restart.
bool km_p11_module_restart(km_p11_module *module);

// A failure that names the call and PKCS#11's result.
KM_RESULT km_p11_fail(km_code code, const char *call, CK_RV result);
