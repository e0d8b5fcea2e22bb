// What operations work with: unwrapped keys, OpenSSL contexts, and the versions and nonces of the running frame. One
// thread at a time uses a workspace, so nothing here takes a lock.
#pragma once

#include "worker/keys/hashing.h"
#include "worker/keys/key_cache.h"
#include "worker/operations/backend_instance.h"

enum { KM_NONCES_PER_DRAW = 1024 };

typedef struct {
    const km_backend_instance *instance;
    km_backend_thread thread;
    km_key_cache keys;
    km_hashing hashing;
    km_ciphers ciphers;
    km_buffer scratch; // For one job, and wiped after it.

    // Of the frame that is running.
    int64_t now_us;
    km_buffer versions; // The index that km_work_check makes.
    size_t jobs_left;
    uint32_t last_version;
    km_unwrapped_key *last_key;
    size_t nonces_left;
    uint8_t nonces[KM_NONCES_PER_DRAW][KM_AEAD_NONCE_BYTES];
} km_workspace;

// Start with {0}. The workspace must not be moved afterwards.
void km_workspace_init(km_workspace *workspace, const km_backend_instance *instance, unsigned thread_index,
                       size_t cache_bytes);
void km_workspace_free(km_workspace *workspace);
// Forgets the last frame's key and nonces. The keyring must outlast the frame.
void km_workspace_begin_frame(km_workspace *workspace, km_keyring *keyring);
// Wipes the keys that were last used before this time, and gives back memory that large jobs took.
void km_workspace_sweep(km_workspace *workspace, int64_t used_before_us);

// The encoded WrappedVersion at `index`, which counts from 1 into the frame's versions.
KM_RESULT km_workspace_record(const km_workspace *workspace, uint32_t index, km_span *out);
// The same version, unwrapped. It belongs to the cache, and the next call of this function may evict it.
KM_RESULT km_workspace_key(km_workspace *workspace, uint32_t index, km_unwrapped_key **out);
// 12 bytes that no other job gets.
KM_RESULT km_workspace_nonce(km_workspace *workspace, const uint8_t **out);
