// Gives each Work frame to a lane: the thread that received it, for data in software; the backend's data threads, for
// data on a card, and for asymmetric work that cheap calls should be able to interrupt; and one thread of lower
// priority for key generation and the backend's probe. Any thread may call.
#pragma once

#include "common/net/nng/link.h"
#include "worker/engine/frame_runner.h"

typedef struct km_lanes km_lanes;

// Where a frame came from.
typedef struct {
    uint64_t link;
    uint32_t peer;
} km_frame_origin;

typedef struct {
    const km_engine *engine;
    size_t cache_bytes;  // For ready keys, over all lanes.
    int64_t key_idle_us; // A key that goes unused for this long is wiped.
    // Both run on lanes. Without a reply, `status` says why the frame could not be read.
    void (*answer)(void *context, km_frame_origin origin, const km_status *status, km_span reply);
    void (*probed)(void *context);
    void *context;
} km_lanes_config;

// The backend's first probe has ended when this returns.
KM_RESULT km_lanes_start(const km_lanes_config *config, km_lanes **out);
// Takes the message over; `work` lies inside it. Every frame gets one answer, perhaps before this returns.
void km_lanes_submit(km_lanes *lanes, km_keyring *keyring, km_frame_origin origin, km_message *message, km_span work);
// Whether a frame is waiting or running, or was answered after this time.
bool km_lanes_busy_since(km_lanes *lanes, int64_t since_us);
// Call it about once a second.
void km_lanes_sweep(km_lanes *lanes);
// Waits for the frames that are running, and drops those that wait.
void km_lanes_free(km_lanes **lanes);
