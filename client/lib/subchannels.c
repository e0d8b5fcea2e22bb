// A route is the connection to one coordinator. This file packs queued calls into frames, chooses the route for each,
// reads the replies, and tells a busy coordinator from a stopped one. The link's events run on nng's threads.
#include <stdio.h>
#include <stdlib.h>

#include <utlist.h>

#include "client/lib/exchange_state.h"
#include "common/protocol/frame.h"

// A route takes this many frames, and more once any reply has come. The last one asks for a reply at once, so calls
// wait for a round trip at most, and never for a slow call.
enum { WINDOW_FRAMES = 2, FRAME_CALLS = 2048 };
#define FRAME_BYTES KM_MIB(1)
#define PING_AFTER_US (250 * KM_US_PER_MS)
// A ping without an answer sends the calls to another coordinator, if there is one, and later ends the connection.
#define SUSPECT_AFTER_US (1000 * KM_US_PER_MS)
#define HANG_UP_AFTER_US (4000 * KM_US_PER_MS)
#define SHUN_US (1000 * KM_US_PER_MS)

struct km_route {
    km_exchange *exchange;
    km_dialer *dialer;
    char url[128];
    km_route *prev, *next;
    struct connection {
        uint32_t peer; // 0 without one.
        size_t call_count;
        uint64_t replies_seen, replies_acknowledged;
        unsigned unanswered_frames;
        size_t unanswered_bytes;
        int64_t quiet_since_us;
        int64_t pinged_us; // 0 unless a ping is unanswered.
        int64_t shunned_until_us;
        bool draining, suspect;
    } now;
    bool went_quiet; // How its last connection ended.
    km_pending *calls;
};

static bool is_usable(const km_route *route) {
    return route->now.peer && !route->now.draining;
}

size_t km_routes_usable(const km_exchange *exchange) {
    size_t count = 0;
    for (const km_route *route = exchange->routes; route; route = route->next)
        count += is_usable(route);
    return count;
}

void km_route_forget(km_pending *call) {
    call->route->now.call_count--;
    call->route = NULL;
}

// Lower is better. Calls wait for the window of a healthy route rather than take a doubtful one.
static int doubt(const km_route *route, int64_t now) {
    return !is_usable(route) ? 3 : route->now.suspect ? 2 : route->now.shunned_until_us > now;
}

static km_route *choose(const km_exchange *exchange, int64_t now) {
    int least_doubt = 2;
    for (const km_route *route = exchange->routes; route; route = route->next)
        least_doubt = KM_MIN(least_doubt, doubt(route, now));
    km_route *best = NULL;
    for (km_route *route = exchange->routes; route; route = route->next)
        if (doubt(route, now) == least_doubt && route->now.unanswered_frames < WINDOW_FRAMES &&
            (!best || route->now.call_count < best->now.call_count))
            best = route;
    return best;
}

// Sends the exchange's frame, with whatever calls it holds.
static void transmit(km_route *route, bool ping, int64_t now) {
    km_exchange *exchange = route->exchange;
    km_request_frame_put(&exchange->frame, &(km_request_frame){.protocol = KM_PROTOCOL,
                                                               .token = km_secret_span(&exchange->token),
                                                               .namespace = km_secret_span(&exchange->namespace),
                                                               .replies_seen = route->now.replies_seen,
                                                               .ping = ping});
    km_span frame = km_buffer_span(&exchange->frame);
    km_dialer_send(route->dialer, route->now.peer, &frame, 1);
    route->now.replies_acknowledged = route->now.replies_seen;
    route->now.unanswered_bytes += frame.len;
    if (ping && !route->now.pinged_us)
        route->now.pinged_us = now;
    km_buffer_truncate(&exchange->frame, 0);
}

static void put_call(km_route *route, km_pending *call, int64_t now) {
    km_exchange *exchange = route->exchange;
    int64_t left_ms = (call->submitted_us + exchange->timeout_us - now) / KM_US_PER_MS;
    km_pending_next_attempt(call);
    km_frame_call fields = {.id = call->id,
                            .method = call->method,
                            .timeout_ms = (uint32_t)KM_MAX(left_ms, 1),
                            .request = km_buffer_span(&call->request)};
    if (km_methods[call->method].kind == KM_KIND_CHANGE)
        fields.idempotency_id = KM_SPAN(call->idempotency_id);
    km_frame_put_call(&exchange->frame, &fields);
    km_pending_move(call, &route->calls);
    call->route = route;
    call->token_serial = exchange->token_serial;
    route->now.call_count++;
}

static void send_calls(km_route *route, int64_t now) {
    km_exchange *exchange = route->exchange;
    if (route->now.call_count == 0)
        route->now.quiet_since_us = now;
    // A frame takes no more than this route's share of all calls, or a closed loop would stay with one coordinator.
    size_t share = exchange->call_count / KM_MAX(km_routes_usable(exchange), 1) + 1;
    for (size_t count = 0; exchange->queued && count < KM_MIN(share, FRAME_CALLS); count++) {
        if (count > 0 && exchange->frame.len + exchange->queued->request.len > FRAME_BYTES)
            break;
        put_call(route, exchange->queued, now);
    }
    transmit(route, ++route->now.unanswered_frames == WINDOW_FRAMES, now);
    // Equally loaded routes take turns.
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it does not know that the item is in the list.
    DL_DELETE(exchange->routes, route);
    DL_APPEND(exchange->routes, route);
}

void km_routes_send(km_exchange *exchange) {
    if (!exchange->queued)
        return;
    int64_t now = km_now_us();
    for (km_route *route; exchange->queued && (route = choose(exchange, now));)
        send_calls(route, now);
}

static void lose_calls(km_route *route) {
    while (route->calls)
        km_pending_lost(route->exchange, route->calls);
}

static void disconnect(km_route *route) {
    if (is_usable(route) && !route->went_quiet)
        route->exchange->last_usable_us = km_now_us();
    lose_calls(route);
    route->now = (struct connection){0};
}

static bool has_other_than(const km_route *quiet) {
    for (const km_route *route = quiet->exchange->routes; route; route = route->next)
        if (route != quiet && is_usable(route) && !route->now.suspect)
            return true;
    return false;
}

static void watch(km_route *route, int64_t now) {
    if (!route->now.pinged_us) {
        if (now - route->now.quiet_since_us >= PING_AFTER_US)
            transmit(route, true, now);
        return;
    }
    // A ping waits behind what was sent before it: allow for a link as slow as 1 MB a second.
    int64_t silence_us = now - route->now.pinged_us - (int64_t)route->now.unanswered_bytes;
    route->now.suspect = silence_us >= SUSPECT_AFTER_US;
    if (route->now.suspect && has_other_than(route))
        lose_calls(route);
    if (silence_us >= HANG_UP_AFTER_US) {
        km_dialer_drop(route->dialer, route->now.peer);
        route->went_quiet = true;
        disconnect(route);
    }
}

bool km_routes_watch(km_exchange *exchange, int64_t now_us) {
    bool watching = false;
    for (km_route *route = exchange->routes; route; route = route->next)
        if (route->now.call_count > 0 || route->now.unanswered_frames > 0 || route->now.pinged_us) {
            watch(route, now_us);
            watching = true;
        }
    return watching;
}

km_status km_routes_failure(km_exchange *exchange) {
    for (const km_route *route = exchange->routes; route; route = route->next)
        if (route->now.draining || route->went_quiet)
            return km_fail(KM_UNAVAILABLE, "no coordinator is reachable: the one at %s %s", route->url,
                           route->now.draining ? "is shutting down" : "has stopped answering");
    km_status cause = km_dialers_last_failure(exchange->dialers);
    return km_fail(KM_UNAVAILABLE, "no coordinator is reachable: %s", cause.code ? cause.message : "still connecting");
}

static void take_result(km_route *route, km_span item, int64_t now) {
    km_frame_result result;
    km_status status = km_frame_result_decode(item, &result);
    km_pending *call = km_pending_find(route->exchange, route, result.id);
    if (!call)
        return;
    if (status.code == KM_OK && result.code == KM_OK && result.method == call->method) {
        call->status.code = KM_OK;
        call->status.message[0] = '\0';
        call->response = result.response;
        km_pending_finish(route->exchange, call);
        return;
    }
    call->status = result.code != KM_OK ? km_status_from_wire(result.code, result.message)
                                        : km_fail(KM_INTERNAL, "the coordinator's result does not fit the call");
    if (result.code == KM_UNAVAILABLE)
        route->now.shunned_until_us = now + SHUN_US;
    km_pending_refused(route->exchange, call);
}

static void take_frame(km_route *route, km_span frame) {
    int64_t now = km_now_us();
    km_reply_frame fields;
    km_status fault = km_reply_frame_decode(frame, &fields);
    route->now.replies_seen++;
    route->now.quiet_since_us = now;
    route->now.pinged_us = 0;
    route->now.unanswered_frames = 0;
    route->now.unanswered_bytes = 0;
    route->now.suspect = false;
    if (fields.draining && is_usable(route))
        route->exchange->last_usable_us = now;
    route->now.draining |= fields.draining;
    for (km_span item; fault.code == KM_OK && km_frame_next(&frame, &item);)
        take_result(route, item, now);
    if (fields.fault.len > 0)
        fault = km_fail(KM_INTERNAL, "the coordinator could not read a frame: %.*s", KM_SHOW(fields.fault));
    // There is no telling which calls a bad frame concerned.
    while (fault.code != KM_OK && route->calls) {
        route->calls->status = fault;
        km_pending_finish(route->exchange, route->calls);
    }
}

static void on_received(void *context, uint32_t peer, km_message *message) {
    km_route *route = context;
    km_exchange *exchange = route->exchange;
    pthread_mutex_lock(&exchange->lock);
    if (route->now.peer == peer) {
        take_frame(route, km_message_span(message));
        km_exchange_settle(exchange);
        if (route->now.replies_seen - route->now.replies_acknowledged >= KM_REPLY_ACK_FRAMES)
            transmit(route, false, 0);
    }
    pthread_mutex_unlock(&exchange->lock);
    km_message_free(&message);
}

static void on_joined(void *context, const km_peer *peer) {
    km_route *route = context;
    pthread_mutex_lock(&route->exchange->lock);
    route->now = (struct connection){.peer = peer->id};
    route->went_quiet = false;
    km_routes_send(route->exchange);
    pthread_mutex_unlock(&route->exchange->lock);
}

static void on_left(void *context, uint32_t peer) {
    (void)peer;
    km_route *route = context;
    pthread_mutex_lock(&route->exchange->lock);
    disconnect(route);
    km_exchange_settle(route->exchange);
    pthread_mutex_unlock(&route->exchange->lock);
}

static km_link_events on_added(void *context, km_dialer *dialer, const char *url) {
    km_exchange *exchange = context;
    km_route *route = KM_NEW(km_route);
    *route = (km_route){.exchange = exchange, .dialer = dialer};
    snprintf(route->url, sizeof route->url, "%s", url);
    pthread_mutex_lock(&exchange->lock);
    DL_APPEND(exchange->routes, route);
    pthread_mutex_unlock(&exchange->lock);
    return (km_link_events){on_joined, on_received, on_left, route};
}

static void on_removed(void *context, void *events_context) {
    km_exchange *exchange = context;
    km_route *route = events_context;
    pthread_mutex_lock(&exchange->lock);
    DL_DELETE(exchange->routes, route);
    pthread_mutex_unlock(&exchange->lock);
    free(route);
}

km_status km_routes_open(km_exchange *exchange, const km_exchange_config *config) {
    km_dialers_config dialers = {.urls = config->urls,
                                 .tls = config->tls,
                                 .server_name = config->server_name,
                                 .added = on_added,
                                 .removed = on_removed,
                                 .context = exchange};
    return km_dialers_open(&dialers, &exchange->dialers);
}
