// A channel's subchannels: one for each address of a coordinator, whether it is connected or not. They take calls from
// the call table's queue, send them in frames, and tell the table what became of each. dialling.h adds, connects and
// removes them.
//
// The channel's lock guards all of it, and nothing here lets go of that lock. Any thread may send. Only the thread that
// polls may receive or close a connection, so that the events which it has fetched stay true.
#pragma once

#include "client/lib/call_table.h"
#include "client/lib/connection.h"
#include "client/lib/targets.h"

// What starts afresh with each connection.
typedef struct {
    uint64_t replies_seen, replies_acknowledged;
    unsigned unanswered_frames;
    size_t unanswered_bytes;
    int64_t quiet_since_us;
    int64_t pinged_us; // 0 unless a ping is unanswered.
    bool draining, suspect;
    bool has_served;   // It has given a result other than KM_UNAVAILABLE.
    km_status refusal; // Its last result, if that was KM_UNAVAILABLE. A full port gives one and hangs up.
} km_connection_state;

typedef struct km_subchannel {
    struct km_subchannels *all;
    struct km_subchannel *prev, *next;
    const km_target *target;
    char url[sizeof((km_link_addresses){0}.urls[0])];
    int64_t unlisted_us; // When its address left the resolver's answer, or KM_NEVER.

    km_connection connection;
    km_connection_state state;
    km_pending_list in_flight;
    int64_t penalized_until_us;

    int64_t dialled_us, redial_us;
    unsigned fruitless_attempts; // In a row.
    km_status failure;           // Why it has no connection. KM_OK until its first one has ended.
    bool timed_out;              // Its last connection was closed because a ping got no answer.
} km_subchannel;

typedef struct km_subchannels {
    km_call_table *calls;
    km_targets *targets;
    km_connection_settings settings;
    km_secret namespace;
    char *server_name;      // What certificates must say. NULL is each URL's host.
    km_subchannel *first;   // In the order in which they last sent calls.
    int64_t last_usable_us; // When a coordinator was last seen to take calls.
} km_subchannels;

// Sends queued calls for as long as a suitable subchannel has room in its window.
void km_subchannels_send(km_subchannels *all);
// Sends an empty frame wherever many replies have come since the last one, so that the coordinator may send more.
void km_subchannels_acknowledge(km_subchannels *all);
// Pings the coordinators that are quiet, and gives up on those that stay so.
void km_subchannels_check_health(km_subchannels *all, int64_t now_us);
// How many coordinators take calls.
size_t km_subchannels_usable(const km_subchannels *all);
// Whether any is connecting, has bytes to write or is owed a reply.
bool km_subchannels_need_polling(const km_subchannels *all);

// Acts on epoll's events for its connection, and finishes the calls whose results have come.
void km_subchannel_serve(km_subchannel *subchannel, uint32_t events, int64_t now_us);
// Closes its connection, gives its calls back to the table, and decides when it may be dialled again.
void km_subchannel_disconnect(km_subchannel *subchannel, const char *reason, int64_t now_us);

static inline bool km_subchannel_is_connecting(const km_subchannel *subchannel) {
    return subchannel->connection.phase != KM_CONNECTION_CLOSED && !km_connection_is_ready(&subchannel->connection);
}
