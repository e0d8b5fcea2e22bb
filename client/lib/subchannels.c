#include "client/lib/subchannels.h"

#include <stdio.h>
#include <stdlib.h>

#include <utlist.h>

#include "common/base/clock.h"
#include "common/protocol/frame.h"

// A subchannel sends WINDOW_FRAMES frames, and more once any reply has come. The last of them is a ping, which the
// coordinator answers at once. So queued calls wait for one round trip at most, and never for a slow call.
enum { WINDOW_FRAMES = 2, FRAME_CALLS = 2048 };
#define FRAME_BYTES KM_MIB(1)

// A ping tells a busy coordinator from a stopped one. If it gets no answer, the calls first move to another
// coordinator, if there is one. Later the connection is closed.
#define PING_AFTER_US (250 * KM_US_PER_MS)
#define SUSPECT_AFTER_US (1000 * KM_US_PER_MS)
#define HANG_UP_AFTER_US (4000 * KM_US_PER_MS)
// For this long after a coordinator has answered KM_UNAVAILABLE, the others are preferred.
#define PENALTY_US (1000 * KM_US_PER_MS)

// What starts afresh with each connection.
typedef struct {
    uint32_t peer; // 0 without a connection.
    uint64_t replies_seen, replies_acknowledged;
    unsigned unanswered_frames;
    size_t unanswered_bytes;
    int64_t quiet_since_us;
    int64_t pinged_us; // 0 unless a ping is unanswered.
    int64_t penalized_until_us;
    bool draining, suspect;
} connection_state;

struct km_subchannel {
    km_subchannels *all;
    km_dialer *dialer;
    char url[128];
    km_subchannel *prev, *next;
    connection_state connection;
    bool timed_out; // Its last connection was closed because a ping got no answer.
    km_pending_list in_flight;
};

// From best to worst.
typedef enum { HEALTHY, PENALIZED, SUSPECT, UNUSABLE } health;

void km_subchannels_free(km_subchannels *all) {
    km_buffer_free(&all->frame);
    km_secret_free(&all->namespace);
}

km_subchannel *km_subchannel_add(km_subchannels *all, km_dialer *dialer, const char *url) {
    km_subchannel *subchannel = KM_NEW(km_subchannel);
    *subchannel = (km_subchannel){.all = all, .dialer = dialer};
    snprintf(subchannel->url, sizeof subchannel->url, "%s", url);
    DL_APPEND(all->first, subchannel);
    return subchannel;
}

void km_subchannel_remove(km_subchannel *subchannel) {
    DL_DELETE(subchannel->all->first, subchannel);
    free(subchannel);
}

// ---- Choosing a subchannel

static bool is_usable(const km_subchannel *subchannel) {
    return subchannel->connection.peer && !subchannel->connection.draining;
}

size_t km_subchannels_usable(const km_subchannels *all) {
    size_t count = 0;
    for (const km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        if (is_usable(subchannel))
            count++;
    return count;
}

static health health_of(const km_subchannel *subchannel, int64_t now) {
    if (!is_usable(subchannel))
        return UNUSABLE;
    if (subchannel->connection.suspect)
        return SUSPECT;
    return subchannel->connection.penalized_until_us > now ? PENALIZED : HEALTHY;
}

// Of the healthiest subchannels, picks the one with room in its window and the fewest calls. If their windows are all
// full, calls wait instead of going to a less healthy one.
static km_subchannel *pick(const km_subchannels *all, int64_t now) {
    health wanted = SUSPECT;
    for (const km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        wanted = KM_MIN(wanted, health_of(subchannel, now));

    km_subchannel *best = NULL;
    for (km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next) {
        if (health_of(subchannel, now) != wanted || subchannel->connection.unanswered_frames >= WINDOW_FRAMES)
            continue;
        if (!best || subchannel->in_flight.count < best->in_flight.count)
            best = subchannel;
    }
    return best;
}

// ---- Sending

// Sends the frame that is being built, which may hold no calls.
static void send_frame(km_subchannel *subchannel, bool ping, int64_t now) {
    km_subchannels *all = subchannel->all;
    connection_state *connection = &subchannel->connection;
    km_request_frame_put(&all->frame, &(km_request_frame){.protocol = KM_PROTOCOL,
                                                          .token = km_secret_span(&all->calls->token),
                                                          .namespace = km_secret_span(&all->namespace),
                                                          .replies_seen = connection->replies_seen,
                                                          .ping = ping});
    km_span frame = km_buffer_span(&all->frame);
    km_dialer_send(subchannel->dialer, connection->peer, &frame, 1);

    connection->replies_acknowledged = connection->replies_seen;
    connection->unanswered_bytes += frame.len;
    if (ping && !connection->pinged_us)
        connection->pinged_us = now;
    km_buffer_truncate(&all->frame, 0);
}

static void put_call(km_subchannel *subchannel, km_pending_call *call, int64_t now) {
    km_subchannels *all = subchannel->all;
    km_call_table_start_attempt(all->calls, call, &subchannel->in_flight);

    int64_t left_ms = (call->submitted_us + all->calls->timeout_us - now) / KM_US_PER_MS;
    km_frame_call fields = {.id = call->id,
                            .method = call->method,
                            .timeout_ms = (uint32_t)KM_MAX(left_ms, 1),
                            .request = km_buffer_span(&call->request)};
    if (km_methods[call->method].kind == KM_KIND_CHANGE)
        fields.idempotency_id = KM_SPAN(call->idempotency_id);
    km_frame_put_call(&all->frame, &fields);
}

static void send_calls(km_subchannel *subchannel, int64_t now) {
    km_subchannels *all = subchannel->all;
    const km_pending_list *queued = &all->calls->queued;
    if (subchannel->in_flight.count == 0)
        subchannel->connection.quiet_since_us = now;

    // A frame takes no more than this subchannel's share of all calls. Otherwise a client that submits a new call for
    // each response would stay with one coordinator.
    size_t share = all->calls->call_count / KM_MAX(km_subchannels_usable(all), 1) + 1;
    for (size_t count = 0; queued->first && count < KM_MIN(share, FRAME_CALLS); count++) {
        if (count > 0 && all->frame.len + queued->first->request.len > FRAME_BYTES)
            break;
        put_call(subchannel, queued->first, now);
    }

    subchannel->connection.unanswered_frames++;
    bool fills_window = subchannel->connection.unanswered_frames == WINDOW_FRAMES;
    send_frame(subchannel, fills_window, now);

    // It goes to the back, so that equally loaded subchannels take turns.
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it does not know that the item is in the list.
    DL_DELETE(all->first, subchannel);
    DL_APPEND(all->first, subchannel);
}

void km_subchannels_send(km_subchannels *all) {
    if (!all->calls->queued.first)
        return;
    int64_t now = km_now_us();
    while (all->calls->queued.first) {
        km_subchannel *subchannel = pick(all, now);
        if (!subchannel)
            return;
        send_calls(subchannel, now);
    }
}

// ---- Receiving

static void take_result(km_subchannel *subchannel, km_span item, int64_t now) {
    km_call_table *calls = subchannel->all->calls;
    km_frame_result result;
    km_status status = km_frame_result_decode(item, &result);
    km_pending_call *call = km_call_table_find(calls, &subchannel->in_flight, result.id);
    if (!call) // It has timed out, or has been sent again elsewhere.
        return;

    if (status.code == KM_OK && result.code == KM_OK && result.method == call->method) {
        call->status.code = KM_OK;
        call->status.message[0] = '\0';
        call->response = result.response;
        km_call_table_finish(calls, call);
        return;
    }

    call->status = result.code != KM_OK ? km_status_from_wire(result.code, result.message)
                                        : km_fail(KM_INTERNAL, "the coordinator's result does not fit the call");
    if (result.code == KM_UNAVAILABLE)
        subchannel->connection.penalized_until_us = now + PENALTY_US;
    km_call_table_refused(calls, call, km_subchannels_usable(subchannel->all));
}

// Any reply shows that the coordinator is alive, and opens the whole window again.
static void note_reply(connection_state *connection, int64_t now) {
    connection->replies_seen++;
    connection->quiet_since_us = now;
    connection->pinged_us = 0;
    connection->unanswered_frames = 0;
    connection->unanswered_bytes = 0;
    connection->suspect = false;
}

bool km_subchannel_receive(km_subchannel *subchannel, uint32_t peer, km_span frame) {
    if (subchannel->connection.peer != peer)
        return false;
    int64_t now = km_now_us();
    note_reply(&subchannel->connection, now);

    km_reply_frame fields;
    km_status fault = km_reply_frame_decode(frame, &fields);
    if (fields.draining && is_usable(subchannel)) {
        subchannel->all->last_usable_us = now;
        subchannel->connection.draining = true;
    }
    for (km_span item; fault.code == KM_OK && km_frame_next(&frame, &item);)
        take_result(subchannel, item, now);

    if (fields.fault.len > 0)
        fault = km_fail(KM_INTERNAL, "the coordinator could not read a frame: %.*s", KM_SHOW(fields.fault));
    // There is no telling which calls a bad frame concerned, so all of them fail.
    if (fault.code != KM_OK)
        km_call_table_fail_all(subchannel->all->calls, &subchannel->in_flight, &fault);
    return true;
}

void km_subchannel_acknowledge(km_subchannel *subchannel) {
    const connection_state *connection = &subchannel->connection;
    if (connection->replies_seen - connection->replies_acknowledged >= KM_REPLY_ACK_FRAMES)
        send_frame(subchannel, false, 0);
}

// ---- Connections and their health

void km_subchannel_connected(km_subchannel *subchannel, uint32_t peer) {
    subchannel->connection = (connection_state){.peer = peer};
    subchannel->timed_out = false;
}

static void lose_calls(km_subchannel *subchannel) {
    while (subchannel->in_flight.first)
        km_call_table_lost(subchannel->all->calls, subchannel->in_flight.first);
}

void km_subchannel_disconnected(km_subchannel *subchannel) {
    if (is_usable(subchannel) && !subchannel->timed_out)
        subchannel->all->last_usable_us = km_now_us();
    lose_calls(subchannel);
    subchannel->connection = (connection_state){0};
}

static bool has_alternative(const km_subchannel *suspect) {
    for (const km_subchannel *other = suspect->all->first; other; other = other->next)
        if (other != suspect && is_usable(other) && !other->connection.suspect)
            return true;
    return false;
}

static void check_health(km_subchannel *subchannel, int64_t now) {
    connection_state *connection = &subchannel->connection;
    if (!connection->pinged_us) {
        if (now - connection->quiet_since_us >= PING_AFTER_US)
            send_frame(subchannel, true, now);
        return;
    }

    // A ping waits behind what was sent before it. A microsecond for each byte allows for a link of 1 MB a second.
    int64_t silence_us = now - connection->pinged_us - (int64_t)connection->unanswered_bytes;
    connection->suspect = silence_us >= SUSPECT_AFTER_US;
    if (connection->suspect && has_alternative(subchannel))
        lose_calls(subchannel);

    if (silence_us >= HANG_UP_AFTER_US) {
        km_dialer_drop(subchannel->dialer, connection->peer);
        subchannel->timed_out = true;
        km_subchannel_disconnected(subchannel);
    }
}

static bool is_owed_reply(const km_subchannel *subchannel) {
    const connection_state *connection = &subchannel->connection;
    return subchannel->in_flight.count > 0 || connection->unanswered_frames > 0 || connection->pinged_us;
}

bool km_subchannels_check_health(km_subchannels *all, int64_t now_us) {
    bool any_owed = false;
    for (km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next) {
        if (is_owed_reply(subchannel)) {
            check_health(subchannel, now_us);
            any_owed = true;
        }
    }
    return any_owed;
}

km_status km_subchannels_failure(const km_subchannels *all, km_dialers *dialers) {
    for (const km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        if (subchannel->connection.draining || subchannel->timed_out)
            return km_fail(KM_UNAVAILABLE, "no coordinator is reachable: the one at %s %s", subchannel->url,
                           subchannel->connection.draining ? "is shutting down" : "has stopped answering");

    km_status cause = km_dialers_last_failure(dialers);
    return km_fail(KM_UNAVAILABLE, "no coordinator is reachable: %s", cause.code ? cause.message : "still connecting");
}
