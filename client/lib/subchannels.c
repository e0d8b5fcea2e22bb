#include "client/lib/subchannels.h"

#include <utlist.h>

#include "common/base/fallible.h"
#include "common/protocol/frame.h"

// A subchannel sends WINDOW_FRAMES frames, and more once any reply has come. The last of them is a ping, which the
// coordinator answers at once. So queued calls wait for one round trip at most, and never for a slow call.
enum { WINDOW_FRAMES = 2, FRAME_CALLS = 2048 };
#define FRAME_BYTES KM_MIB(1)
// More than a frame, or a call in it, takes for its tags, lengths, numbers and ids.
enum { FIELDS_BYTES = 112 };

// A ping tells a busy coordinator from a stopped one. If it gets no answer, the calls first move to another
// coordinator, if there is one. Later the connection is closed.
#define PING_AFTER_US (250 * KM_US_PER_MS)
#define SUSPECT_AFTER_US (1000 * KM_US_PER_MS)
#define HANG_UP_AFTER_US (4000 * KM_US_PER_MS)
// For this long after a coordinator has answered KM_UNAVAILABLE, the others are preferred.
#define PENALTY_US (1000 * KM_US_PER_MS)

// A connection that has served calls is dialled again at once. Otherwise the pause doubles, up to 400 ms.
#define FIRST_REDIAL_PAUSE_US (50 * KM_US_PER_MS)
enum { MAX_REDIAL_DOUBLINGS = 3 };

// From best to worst.
typedef enum { HEALTHY, PENALIZED, SUSPECT, UNUSABLE } health;

// ---- Choosing a subchannel

static bool is_usable(const km_subchannel *subchannel) {
    return km_connection_is_ready(&subchannel->connection) && !subchannel->state.draining;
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
    if (subchannel->state.suspect)
        return SUSPECT;
    return subchannel->penalized_until_us > now ? PENALIZED : HEALTHY;
}

// Replies open the window, so this is what bounds the output to a peer that sends but does not read.
static bool is_backed_up(const km_subchannel *subchannel) {
    return km_connection_unwritten_bytes(&subchannel->connection) > FRAME_BYTES;
}

static bool has_room(const km_subchannel *subchannel) {
    return subchannel->state.unanswered_frames < WINDOW_FRAMES && !is_backed_up(subchannel);
}

// Of the healthiest subchannels, picks the one with room in its window and the fewest calls. If their windows are all
// full, calls wait instead of going to a less healthy one.
static km_subchannel *pick(const km_subchannels *all, int64_t now) {
    health wanted = SUSPECT;
    for (const km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        wanted = KM_MIN(wanted, health_of(subchannel, now));

    km_subchannel *best = NULL;
    for (km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next) {
        if (health_of(subchannel, now) != wanted || !has_room(subchannel))
            continue;
        if (!best || subchannel->in_flight.count < best->in_flight.count)
            best = subchannel;
    }
    return best;
}

// ---- Sending

// The room that a frame's own fields take.
static size_t trailer_bytes(const km_subchannels *all) {
    return all->calls->token.len + all->namespace.len + FIELDS_BYTES;
}

// Sends the frame that has been begun, which may hold no calls.
static void send_frame(km_subchannel *subchannel, bool ping, int64_t now) {
    km_subchannels *all = subchannel->all;
    km_connection_state *state = &subchannel->state;
    km_request_frame fields = {.protocol = KM_PROTOCOL,
                               .token = km_secret_span(&all->calls->token),
                               .namespace = km_secret_span(&all->namespace),
                               .replies_seen = state->replies_seen,
                               .ping = ping};
    km_request_frame_put(&subchannel->connection.output, &fields);
    state->unanswered_bytes += km_connection_send_frame(&subchannel->connection);

    state->replies_acknowledged = state->replies_seen;
    if (ping && !state->pinged_us)
        state->pinged_us = now;
}

// Without memory it sends nothing, and the reason for the frame is still there the next time.
static void send_empty_frame(km_subchannel *subchannel, bool ping, int64_t now) {
    if (km_connection_begin_frame(&subchannel->connection, trailer_bytes(subchannel->all)))
        send_frame(subchannel, ping, now);
}

static void put_call(km_subchannel *subchannel, km_pending_call *call, int64_t now) {
    km_subchannels *all = subchannel->all;
    km_call_table_start_attempt(all->calls, call, &subchannel->in_flight);

    int64_t left_ms = (call->submitted_us + all->calls->timeout_us - now) / KM_US_PER_MS;
    km_frame_call fields = {.id = call->id,
                            .method = call->method,
                            .timeout_ms = (uint32_t)KM_MAX(left_ms, 1),
                            .key_id = call->has_key_id ? call->key_id : NULL,
                            .request = km_buffer_span(&call->bytes)};
    if (km_methods[call->method].kind == KM_KIND_CHANGE)
        fields.idempotency_id = KM_SPAN(call->idempotency_id);
    km_frame_put_call(&subchannel->connection.output, &fields);
}

// How many of the queued calls go into the next frame, and the room that they take in it.
static size_t plan_frame(const km_subchannels *all, size_t *room_bytes) {
    // A frame takes no more than one subchannel's share of all calls. Otherwise a client that submits a new call for
    // each response would stay with one coordinator.
    size_t share = all->calls->call_count / KM_MAX(km_subchannels_usable(all), 1) + 1;
    size_t count = 0, bytes = 0;
    for (const km_pending_call *call = all->calls->queued.first; call; call = call->next) {
        if (count == KM_MIN(share, FRAME_CALLS) || (count > 0 && bytes + call->bytes.len > FRAME_BYTES))
            break;
        bytes += call->bytes.len;
        count++;
    }
    *room_bytes = bytes + count * FIELDS_BYTES + trailer_bytes(all);
    return count;
}

static void send_calls(km_subchannel *subchannel, int64_t now) {
    km_subchannels *all = subchannel->all;
    const km_pending_list *queued = &all->calls->queued;
    size_t room_bytes = 0, count = plan_frame(all, &room_bytes);
    if (!km_connection_begin_frame(&subchannel->connection, room_bytes)) {
        for (size_t i = 0; i < count; i++) {
            queued->first->status = KM_OUT_OF_MEMORY;
            km_call_table_finish(all->calls, queued->first);
        }
        return;
    }

    if (subchannel->in_flight.count == 0)
        subchannel->state.quiet_since_us = now;
    for (size_t i = 0; i < count; i++)
        put_call(subchannel, queued->first, now);

    subchannel->state.unanswered_frames++;
    bool fills_window = subchannel->state.unanswered_frames == WINDOW_FRAMES;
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

void km_subchannels_acknowledge(km_subchannels *all) {
    for (km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next) {
        const km_connection_state *state = &subchannel->state;
        if (state->replies_seen - state->replies_acknowledged >= KM_REPLY_ACK_FRAMES && !is_backed_up(subchannel))
            send_empty_frame(subchannel, false, 0);
    }
}

// ---- Receiving

static void take_result(km_subchannel *subchannel, km_span item, int64_t now) {
    km_call_table *calls = subchannel->all->calls;
    km_connection_state *state = &subchannel->state;
    km_frame_result result;
    km_status status = km_frame_result_decode(item, &result);
    km_pending_call *call = km_call_table_find(calls, &subchannel->in_flight, result.id);
    if (!call) // It has timed out, or has been sent again elsewhere.
        return;

    if (result.code != KM_UNAVAILABLE) {
        state->has_served = true;
        state->refusal.code = KM_OK;
    }
    if (status.code == KM_OK && result.code == KM_OK && result.method == call->method) {
        km_call_table_succeed(calls, call, result.response);
        return;
    }

    call->status = result.code != KM_OK ? km_status_from_wire(result.code, result.message)
                                        : km_fail(KM_INTERNAL, "the coordinator's result does not fit the call");
    if (result.code == KM_UNAVAILABLE) {
        subchannel->penalized_until_us = now + PENALTY_US;
        state->refusal = call->status;
    }
    km_call_table_refused(calls, call, km_subchannels_usable(subchannel->all));
}

// Any reply shows that the coordinator is alive, and opens the whole window again.
static void note_reply(km_connection_state *state, int64_t now) {
    state->replies_seen++;
    state->quiet_since_us = now;
    state->pinged_us = 0;
    state->unanswered_frames = 0;
    state->unanswered_bytes = 0;
    state->suspect = false;
}

static void take_frame(km_subchannel *subchannel, km_span frame, int64_t now) {
    note_reply(&subchannel->state, now);

    km_reply_frame fields;
    km_status fault = km_reply_frame_decode(frame, &fields);
    if (fields.draining && is_usable(subchannel)) {
        subchannel->all->last_usable_us = now;
        subchannel->state.draining = true;
    }
    for (km_span item; fault.code == KM_OK && km_frame_next(&frame, &item);)
        take_result(subchannel, item, now);

    if (fields.fault.len > 0)
        fault = km_fail(KM_INTERNAL, "the coordinator could not read a frame: %.*s", KM_SHOW(fields.fault));
    // There is no telling which calls a bad frame concerned, so all of them fail.
    if (fault.code != KM_OK)
        km_call_table_fail_all(subchannel->all->calls, &subchannel->in_flight, &fault);
}

static KM_RESULT take_frames(km_subchannel *subchannel, int64_t now) {
    for (;;) {
        km_span frame;
        bool found = false;
        KM_TRY(km_reply_stream_next(&subchannel->connection.input, &frame, &found));
        if (!found)
            return KM_SUCCESS;
        take_frame(subchannel, frame, now);
    }
}

void km_subchannel_serve(km_subchannel *subchannel, uint32_t events, int64_t now_us) {
    km_connection *connection = &subchannel->connection;
    size_t bytes_before = connection->input.bytes.len;
    km_status served = km_connection_serve(connection, events);
    // The answer to a ping may be behind a large reply that is still arriving.
    if (subchannel->state.pinged_us && connection->input.bytes.len > bytes_before)
        subchannel->state.pinged_us = now_us;

    km_status taken = take_frames(subchannel, now_us);
    if (km_connection_is_ready(connection))
        subchannel->timed_out = false;
    if (taken.code != KM_OK || served.code != KM_OK)
        km_subchannel_disconnect(subchannel, taken.code != KM_OK ? taken.message : served.message, now_us);
}

// ---- Connections and their health

static void lose_calls(km_subchannel *subchannel) {
    while (subchannel->in_flight.first)
        km_call_table_lost(subchannel->all->calls, subchannel->in_flight.first, &subchannel->state.refusal);
}

static void schedule_redial(km_subchannel *subchannel, int64_t now) {
    if (subchannel->state.has_served) {
        subchannel->fruitless_attempts = 0;
        subchannel->redial_us = now;
        return;
    }
    subchannel->redial_us = now + (FIRST_REDIAL_PAUSE_US << subchannel->fruitless_attempts);
    subchannel->fruitless_attempts = KM_MIN(subchannel->fruitless_attempts + 1, MAX_REDIAL_DOUBLINGS);
}

void km_subchannel_disconnect(km_subchannel *subchannel, const char *reason, int64_t now_us) {
    const km_status *refusal = &subchannel->state.refusal;
    if (is_usable(subchannel) && !subchannel->timed_out)
        subchannel->all->last_usable_us = now_us;
    subchannel->failure = km_fail(KM_UNAVAILABLE, "cannot connect to %s: %s", subchannel->target->url.text,
                                  refusal->code != KM_OK ? refusal->message : reason);
    schedule_redial(subchannel, now_us);

    lose_calls(subchannel);
    km_connection_close(&subchannel->connection);
    subchannel->state = (km_connection_state){0};
}

static bool has_alternative(const km_subchannel *suspect) {
    for (const km_subchannel *other = suspect->all->first; other; other = other->next)
        if (other != suspect && is_usable(other) && !other->state.suspect)
            return true;
    return false;
}

static void check_health(km_subchannel *subchannel, int64_t now) {
    km_connection_state *state = &subchannel->state;
    if (!state->pinged_us) {
        if (now - state->quiet_since_us >= PING_AFTER_US)
            send_empty_frame(subchannel, true, now);
        return;
    }

    // A ping waits behind what was sent before it. A microsecond for each byte allows for a link of 1 MB a second.
    int64_t silence_us = now - state->pinged_us - (int64_t)state->unanswered_bytes;
    state->suspect = silence_us >= SUSPECT_AFTER_US;
    if (state->suspect && has_alternative(subchannel))
        lose_calls(subchannel);

    if (silence_us >= HANG_UP_AFTER_US) {
        subchannel->timed_out = true;
        km_subchannel_disconnect(subchannel, "it has stopped answering", now);
    }
}

static bool awaits_coordinator(const km_subchannel *subchannel) {
    const km_connection_state *state = &subchannel->state;
    if (!km_connection_is_ready(&subchannel->connection))
        return false;
    return subchannel->in_flight.count > 0 || state->unanswered_frames > 0 || state->pinged_us ||
           km_connection_unwritten_bytes(&subchannel->connection) > 0;
}

void km_subchannels_check_health(km_subchannels *all, int64_t now_us) {
    for (km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        if (awaits_coordinator(subchannel))
            check_health(subchannel, now_us);
}

bool km_subchannels_need_polling(const km_subchannels *all) {
    for (const km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        if (km_subchannel_is_connecting(subchannel) || awaits_coordinator(subchannel))
            return true;
    return false;
}
