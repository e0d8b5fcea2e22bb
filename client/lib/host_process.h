// What the library does when its host forks or exits.
//
// Each client has one lock, and uses OpenSSL only while it holds that lock. A fork takes all of these locks first. So
// the child inherits every client in a consistent state, and no lock of OpenSSL's that one of our threads was holding.
// An exit passes through the same locks before OpenSSL's exit handler frees what those threads would use.
#pragma once

#include <pthread.h>

#include <openssl/types.h>

#include "common/base/status.h"

typedef struct km_host_lock {
    pthread_mutex_t mutex;
    // Runs in the child before fork returns, with the mutex held. It may call only async-signal-safe functions.
    void (*in_child)(struct km_host_lock *lock);
    struct km_host_lock *prev, *next;
} km_host_lock;

// The caller of these two must hold no client's lock.
KM_RESULT km_host_lock_register(km_host_lock *lock);
void km_host_lock_unregister(km_host_lock *lock);

// Call it under a client's lock, before that client first uses OpenSSL.
KM_RESULT km_host_start_openssl(void);
// Check it under a client's lock. Once it is true, OpenSSL must not be called again, not even to free something.
bool km_host_is_exiting(void);
#define KM_HOST_IS_EXITING km_fail(KM_UNAVAILABLE, "this process is exiting")

// These two enclose getaddrinfo, which takes locks of libc that a fork does not release.
void km_host_begin_lookup(void);
void km_host_end_lookup(void);

// These two enclose a use of OpenSSL outside any client's lock, so that a fork or an exit waits for it too. It must be
// short, must not nest, and must call no client. The first gives false, and needs no end, once the process is exiting.
bool km_host_begin_openssl(void);
void km_host_end_openssl(void);

// For the PKCS#11 module, whose host's default providers may be the ones that call it. Once this has succeeded, the
// threads of new clients use a library context of our own.
KM_RESULT km_host_make_own_library(void);
// Makes that context, if there is one, this thread's default. Returns the default to put back, or NULL.
OSSL_LIB_CTX *km_host_use_own_library(void);
