// Calls through libkeymill that need no key, one at a time or as a steady load.
#pragma once

#include <keymill.h>

#include <pthread.h>
#include <stdatomic.h>

// One blocking call, whose answer is checked.
KM_RESULT test_library_call(km_client *client);

// Blocking callers and a loop of asynchronous calls, all on one client. Set `client` and leave the rest zero.
typedef struct {
    km_client *client;
    atomic_uint blocking_answers, callbacks, failures;
    // The callers hold it while they free memory outside the library.
    pthread_mutex_t allocator;

    atomic_bool stopping;
    atomic_uint asynchronous_calls;
    pthread_t callers[3];
} test_library_load;

// Returns once both kinds of call have had answers.
void test_library_load_start(test_library_load *load);
void test_library_load_stop(test_library_load *load);
