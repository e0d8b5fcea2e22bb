// Joins coordinators' views of the cluster into one.
#pragma once

#include "common/formats/protobuf.h"

// Adds the views of coordinators that `status` does not list yet. A worker that several of them see is listed once,
// with their counters summed. It borrows from the views, and may change them.
void km_status_merge(Pb__GetClusterStatusResponse *status, Pb__GetClusterStatusResponse *const *views, size_t count,
                     km_arena *arena);
// Adds a warning, unless it is there. It borrows the text.
void km_status_warn(Pb__GetClusterStatusResponse *status, const char *warning, km_arena *arena);
