// Threads that sign through the module without a pause, each in a session of its own.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tests/programs/pkcs11/host.h"

// Set `pair` and leave the rest zero. Each signature is verified, so one that reaches the wrong thread is a failure.
typedef struct {
    test_pair pair;
    atomic_uint signatures;
    // Whoever holds this for writing knows that no thread is in a call.
    pthread_rwlock_t between_calls;

    atomic_bool stopping;
    pthread_t threads[4];
} test_signers;

void test_signers_start(test_signers *signers);
// Waits until they have made some more signatures.
void test_signers_await(test_signers *signers);
void test_signers_stop(test_signers *signers);
