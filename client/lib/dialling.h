// Keeps a subchannel for each address of the targets, connects them, and explains why none is usable.
// The channel's lock guards all of it.
#pragma once

#include "client/lib/subchannels.h"

// Adds and dials a subchannel for each new address, and notes which addresses have gone. Any thread may call it.
KM_RESULT km_dialling_follow_targets(km_subchannels *all);
// For the thread that polls. It removes the subchannels of addresses that have gone, and ends attempts that take too
// long. While there are calls it also dials again, and has names looked up again. An idle client does neither.
void km_dialling_maintain(km_subchannels *all, int64_t now_us);
// When the oldest look-up or attempt to connect that is still in progress began, or KM_NEVER. The first attempt at an
// address counts as older than any call, since it may have had to wait for a look-up.
int64_t km_dialling_in_progress_since(const km_subchannels *all);
// Why no coordinator takes calls.
KM_RESULT km_dialling_failure(const km_subchannels *all);

// Closes this process's copies of the sockets, and does nothing else. It is async-signal-safe.
void km_dialling_close_sockets(km_subchannels *all);
// Their calls must have been finished or forgotten.
void km_dialling_remove_all(km_subchannels *all);
