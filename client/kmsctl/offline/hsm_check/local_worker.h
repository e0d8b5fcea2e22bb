// A worker's PKCS#11 backend and frame runners in this process, with no coordinator. It belongs to a cluster that it
// makes up, so its keys have a label that no other key has.
#pragma once

#include "common/protocol/data_message.h"
#include "worker/engine/frame_runner.h"

enum { KM_LOCAL_WORKER_SESSIONS = 8 };

// Start with {0}, and do not move it.
typedef struct {
    km_options *options;
    km_backend_instance instance;
    bool is_open;
    km_keyring *keyring;
    km_frame_runner *runners[KM_LOCAL_WORKER_SESSIONS + 1]; // The last makes and destroys keys.
} km_local_worker;

// Free *out in either case.
KM_RESULT km_local_worker_open(const char *uri, km_local_worker *out);
void km_local_worker_free(km_local_worker *worker);

// Makes a key in the token, and appends its encoded WrappedVersion.
KM_RESULT km_local_worker_generate(km_local_worker *worker, const km_key_type *type, km_buffer *key);
KM_RESULT km_local_worker_destroy(km_local_worker *worker, km_span key);
// Runs an operation on data, and appends its output. One thread at a time may use each session.
KM_RESULT km_local_worker_call(km_local_worker *worker, unsigned session, km_method_id method, km_span key,
                               const km_data_request *request, km_buffer *output);
