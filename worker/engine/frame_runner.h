// Turns a Work frame into its Done frame. Each thread has one runner, and with it its own keys and contexts, so nothing
// here takes a lock. It trusts no byte of the frame.
#pragma once

#include "worker/backends/backend.h"
#include "worker/keys/hashing.h"
#include "worker/keys/key_cache.h"

// A backend that is open.
typedef struct {
    const km_backend *backend;
    void *state;
    km_backend_info info;
    const char *group;
    bool fips;
} km_engine;

enum { KM_NONCES_PER_DRAW = 1024 };

typedef struct {
    const km_engine *engine;
    km_backend_thread thread;
    km_key_cache keys;
    km_hashing hashing;
    km_ciphers ciphers;
    km_buffer scratch; // For one job, and wiped after it.
    km_buffer reply;

    // Of the frame that is running.
    int64_t now_us;
    km_buffer versions; // A km_span for each encoded WrappedVersion.
    size_t jobs_left;
    uint32_t last_version;
    km_unwrapped_key *last_key;
    size_t nonces_left;
    uint8_t nonces[KM_NONCES_PER_DRAW][KM_AEAD_NONCE_BYTES];
} km_frame_runner;

km_frame_runner *km_frame_runner_new(const km_engine *engine, unsigned thread_index, size_t cache_bytes)
    __attribute__((returns_nonnull));
void km_frame_runner_free(km_frame_runner **runner);

// Gives a whole ToCoordinator message, which lasts until km_frame_runner_finish. A job that fails gets its own outcome;
// only a frame that cannot be read at all is an error.
KM_RESULT km_frame_runner_run(km_frame_runner *runner, km_keyring *keyring, km_span work, km_span *reply);
// Wipes the reply.
void km_frame_runner_finish(km_frame_runner *runner);
// Wipes the keys that were last used before this time, and gives back memory that large frames took.
void km_frame_runner_sweep(km_frame_runner *runner, int64_t used_before_us);

// Appends the ToCoordinator message that answers every job of the frame with this failure.
KM_RESULT km_work_refuse(km_span work, const km_status *failure, km_buffer *out);
// A frame of KM_WINDOW_GENERATION may take seconds, and so must stay off the threads that serve data.
km_window_class km_work_class(km_span work);

// For operations. `index` counts from 1 into the frame's versions.
KM_RESULT km_frame_runner_record(const km_frame_runner *runner, uint32_t index, km_span *out);
// The key lasts until the next call.
KM_RESULT km_frame_runner_key(km_frame_runner *runner, uint32_t index, km_unwrapped_key **out);
// Refuses a version of another backend or group.
KM_RESULT km_engine_check_version(const km_engine *engine, const Pb__WrappedVersion *version);
// 12 bytes that no other call gets.
KM_RESULT km_frame_runner_nonce(km_frame_runner *runner, const uint8_t **out);
