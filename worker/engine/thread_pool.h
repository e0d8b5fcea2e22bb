// Chooses the thread that runs each Work frame. Any thread may call.
//
// - The thread that received the frame runs symmetric work in software, which saves a change of thread. It runs
//   asymmetric work too, as long as no symmetric frame has come lately.
// - The data threads run all operations of an HSM, and asymmetric work that symmetric frames should not wait for.
// - One background thread runs the backend's probe, and every worker task but an export, which is as quick as an
//   operation. In software it has a lower priority.
#pragma once

#include "common/net/nng/link.h"
#include "worker/engine/frame_runner.h"

typedef struct km_thread_pool km_thread_pool;

// Where a frame came from.
typedef struct {
    uint64_t link;
    uint32_t peer;
} km_frame_origin;

typedef struct {
    const km_backend_instance *instance;
    size_t cache_bytes;  // For unwrapped keys, over all threads.
    int64_t key_idle_us; // A key that goes unused for this long is wiped.
    // Both may run on any of those threads, also side by side. The reply is borrowed.
    // Without a reply, `status` says why the frame could not be read.
    void (*answer)(void *context, km_frame_origin origin, const km_status *status, km_span reply);
    void (*probed)(void *context);
    void *context;
} km_thread_pool_config;

// The backend's first probe has ended when this returns.
KM_RESULT km_thread_pool_start(const km_thread_pool_config *config, km_thread_pool **out);
// Takes the message over; `work` lies inside it. Every frame gets one answer, perhaps before this returns.
void km_thread_pool_submit(km_thread_pool *pool, km_keyring *keyring, km_frame_origin origin, km_message *message,
                           km_span work);
// Whether a frame is waiting or running, or was answered after this time.
bool km_thread_pool_busy_since(km_thread_pool *pool, int64_t since_us);
// Call it about once a second.
void km_thread_pool_sweep(km_thread_pool *pool);
// Waits for the frames that are running, and drops those that wait.
void km_thread_pool_free(km_thread_pool **pool);
