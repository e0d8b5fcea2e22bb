// A channel's subchannels: one for each address of a coordinator, whether it is connected or not. They take calls from
// the call table's queue, send them in frames, and tell the table what became of each.
//
// The channel's lock guards all of it. Nothing here lets go of that lock or runs a completion.
#pragma once

#include "client/lib/call_table.h"
#include "common/net/nng/link.h"

typedef struct km_subchannel km_subchannel;

typedef struct {
    km_call_table *calls;
    km_secret namespace;
    km_subchannel *first;   // In the order in which they last sent calls.
    int64_t last_usable_us; // When a coordinator was last seen to take calls.
    km_buffer frame;        // The frame that is being built. It is empty between sends.
} km_subchannels;

// Every subchannel must have been removed.
void km_subchannels_free(km_subchannels *all);
// Sends queued calls for as long as a suitable subchannel has room in its window.
void km_subchannels_send(km_subchannels *all);
// Pings the coordinators that are quiet, and gives up on those that stay so. Returns whether any owed a reply.
bool km_subchannels_check_health(km_subchannels *all, int64_t now_us);
// How many coordinators take calls.
size_t km_subchannels_usable(const km_subchannels *all);
// Why no coordinator takes calls.
KM_RESULT km_subchannels_failure(const km_subchannels *all, km_dialers *dialers);

// The dialer is borrowed until km_subchannel_remove.
km_subchannel *km_subchannel_add(km_subchannels *all, km_dialer *dialer, const char *url);
// Frees it. It must be disconnected.
void km_subchannel_remove(km_subchannel *subchannel);
void km_subchannel_connected(km_subchannel *subchannel, uint32_t peer);
void km_subchannel_disconnected(km_subchannel *subchannel);
// Reads a reply frame. The responses of the calls that it finishes point into the frame. Returns false, having done
// nothing, if the frame comes from a connection that has been given up.
bool km_subchannel_receive(km_subchannel *subchannel, uint32_t peer, km_span frame);
// Sends an empty frame if many replies have come since the last one, so that the coordinator may send more.
void km_subchannel_acknowledge(km_subchannel *subchannel);
