// One call, for which the calling thread waits.
#pragma once

#include "client/lib/channel.h"
#include "common/formats/protobuf.h"

// Submits the call, with a completion of its own, and copies the encoded response.
KM_RESULT km_blocking_call(km_channel *channel, km_submission submission, km_secret *response);
// The same with protobuf-c messages, as km_rpc.
KM_RESULT km_blocking_rpc(km_channel *channel, km_submission submission, const void *request, km_arena *arena,
                          void *response);
