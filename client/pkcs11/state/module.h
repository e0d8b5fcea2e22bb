// The module's one lock, and the state that C_Initialize and C_Finalize change.
//
// The lock guards this state, the login, and the tables of sessions and objects. It is held only to look something up
// or to change it: never across a call to the cluster, and never by code that can panic. What a call needs for longer,
// it holds by a counted reference or takes out of its table. A fork takes the lock first, so a child finds all in
// order.
#pragma once

#include "client/pkcs11/state/settings.h"

// A table that cannot grow leaves the new item out, and its handle's `tbl` is then NULL.
#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct {
    bool initialized;
    bool inherited;           // The parent had initialized the module, and this child of a fork has not yet done so.
    km_ck_settings *settings; // Those of the last C_Initialize. They outlast C_Finalize.
} km_ck_module_state;

extern km_ck_module_state km_ck_module;

// False if the module could not arrange to be told of forks, because memory had run out when it was loaded.
bool km_ck_module_is_usable(void);

bool km_ck_lock(void);
void km_ck_unlock(const bool *locked);
// Holds the lock until the end of the scope.
#define KM_CK_LOCK() __attribute__((cleanup(km_ck_unlock), unused)) const bool km_ck_locked_ = km_ck_lock()
