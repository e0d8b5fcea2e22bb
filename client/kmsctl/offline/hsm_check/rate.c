// A token's rate. Each call in flight has a thread, which uses only its own session and its own counts.
#include "client/kmsctl/offline/hsm_check/hsm_check.h"
#include "common/base/thread.h"

enum { INPUT_BYTES = 32 };

typedef struct {
    const km_hsm_key *key;
    km_method_id method;
    unsigned session;
    int64_t until_us;
    pthread_t thread;
    uint64_t done, failed;
} caller;

static bool call_once(const caller *self) {
    static const uint8_t input[INPUT_BYTES];
    KM_AUTO(km_buffer) output = {0};
    km_status status = km_local_worker_call(&self->key->check->worker, self->session, self->method, self->key->record,
                                            &(km_data_request){.input = KM_SPAN(input)}, &output);
    return status.code == KM_OK;
}

static void *keep_calling(void *argument) {
    caller *self = argument;
    do {
        if (call_once(self))
            self->done++;
        else
            self->failed++;
    } while (km_now_us() < self->until_us && !*self->key->check->interrupted);
    return NULL;
}

km_status km_hsm_measure_rate(const km_hsm_key *key, km_method_id method, unsigned in_flight, int64_t duration_us,
                              km_hsm_rate *out) {
    caller callers[KM_LOCAL_WORKER_SESSIONS];
    for (unsigned i = 0; i < in_flight; i++) {
        callers[i] = (caller){.key = key, .method = method, .session = i};
        call_once(&callers[i]); // This opens the session and finds the key, which a worker does only once.
    }

    int64_t began_us = km_now_us();
    km_status status = KM_SUCCESS;
    unsigned started = 0;
    for (; started < in_flight; started++) {
        callers[started].until_us = began_us + duration_us;
        status = km_thread_start("km-rate", keep_calling, &callers[started], &callers[started].thread);
        if (status.code != KM_OK)
            break;
    }

    uint64_t done = 0, failed = 0;
    for (unsigned i = 0; i < started; i++) {
        pthread_join(callers[i].thread, NULL);
        done += callers[i].done;
        failed += callers[i].failed;
    }
    KM_TRY(status);
    double seconds = (double)KM_MAX(km_now_us() - began_us, 1) / KM_US_PER_SECOND;
    *out = (km_hsm_rate){.calls_per_second = (double)done / seconds, .failed_calls = failed};
    return KM_SUCCESS;
}
