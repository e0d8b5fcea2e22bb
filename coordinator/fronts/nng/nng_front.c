// The front for libkeymill: frames of calls over nng.
//
// Everything here runs on the loop's thread; the inbox brings nng's events over. A request frame lives until its last
// call is done. A connection outlives its frames: once it is `gone` and has none left, `flush` frees it.
#include <uthash.h>
#include <utlist.h>

#include "common/base/limits.h"
#include "common/protocol/frame.h"
#include "coordinator/fronts/front.h"
#include "coordinator/ports/inbox.h"

// A reply frame leaves once it is this large, so that it stays in the cache and under the limit of a message.
#define FULL_FRAME_BYTES KM_KIB(256)
// What one client, and all together, may leave unread before they are dropped.
#define MAX_UNREAD_BYTES KM_MIB(128)
#define MAX_ALL_UNREAD_BYTES KM_MIB(256)

typedef struct reply {
    struct reply *prev, *next;
    km_buffer bytes;
} reply;

typedef struct connection {
    struct front *front;
    km_peer peer;
    km_caller *caller;
    struct request *requests;
    size_t request_bytes;
    km_buffer filling;
    reply *held; // Full frames that wait for the window.
    size_t unread_bytes;
    size_t sent_bytes[KM_REPLY_WINDOW_FRAMES]; // Of each frame that is not yet acknowledged.
    uint64_t replies_sent, replies_seen;
    bool owed_reply, gone;
    bool kept; // It has shown a valid token, so it is not dropped to make room.
    struct connection *next_to_flush;
    bool flush_pending;
    UT_hash_handle hh;
} connection;

typedef struct {
    km_call call;
    struct request *request;
    uint64_t id;
} slot;

// A request frame. Its calls borrow from it until the last is done.
typedef struct request {
    struct request *prev, *next;
    connection *connection;
    km_message *message;
    size_t bytes; // The message and the slots.
    bool over_limit;
    size_t count;
    size_t open; // The calls in flight, and one more while start_calls is still submitting them.
    slot slots[];
} request;

typedef struct front {
    km_loop *loop;
    km_pipeline *pipeline;
    km_tls *tls;
    km_inbox *inbox;
    connection *by_peer, *to_flush;
    size_t unread_bytes;
    // The pipeline counts only the calls that are open, but one small call keeps its whole frame in memory.
    size_t request_bytes, max_request_bytes;
    km_timer flush;
    bool draining;
} front;

static void flush_soon(connection *client) {
    if (client->flush_pending)
        return;
    client->flush_pending = true;
    LL_PREPEND2(client->front->to_flush, client, next_to_flush);
    km_timer_soon(&client->front->flush);
}

static void change_unread(connection *client, size_t added, size_t removed) {
    client->unread_bytes += added - removed;
    client->front->unread_bytes += added - removed;
}

static void free_oldest_held(connection *client) {
    reply *oldest = client->held;
    DL_DELETE(client->held, oldest);
    km_buffer_free(&oldest->bytes);
    free(oldest);
}

// Its calls may still be in flight; the flush frees it after the last.
static void abandon(connection *client) {
    client->gone = true;
    HASH_DEL(client->front->by_peer, client);
    for (request *each = client->requests; each; each = each->next)
        for (size_t i = 0; i < each->count; i++)
            km_pipeline_cancel(&each->slots[i].call);
    while (client->held)
        free_oldest_held(client);
    km_buffer_free(&client->filling);
    change_unread(client, 0, client->unread_bytes);
    flush_soon(client);
}

static bool window_is_open(const connection *client) {
    return client->replies_sent - client->replies_seen < KM_REPLY_WINDOW_FRAMES;
}

static void transmit(connection *client, km_span head, km_span tail) {
    const km_span parts[] = {head, tail};
    client->sent_bytes[client->replies_sent % KM_REPLY_WINDOW_FRAMES] = head.len + tail.len;
    client->replies_sent++;
    client->owed_reply = false;
    km_listener_send(km_inbox_listener(client->front->inbox), client->peer.id, parts, tail.len > 0 ? 2 : 1);
}

// Ends the frame that is being filled. `tail` is the rest of its last result.
static void end_frame(connection *client, km_span tail) {
    front *self = client->front;
    change_unread(client, client->filling.len + tail.len, 0);
    if (!client->held && window_is_open(client)) {
        transmit(client, km_buffer_span(&client->filling), tail);
        km_buffer_truncate(&client->filling, 0);
    } else {
        reply *full = KM_NEW(reply);
        km_buffer_append(&client->filling, tail);
        full->bytes = client->filling;
        client->filling = (km_buffer){0};
        DL_APPEND(client->held, full);
    }

    bool behind = client->replies_sent - client->replies_seen > 2 * (uint64_t)KM_REPLY_ACK_FRAMES;
    bool over_limit = client->unread_bytes > MAX_UNREAD_BYTES || self->unread_bytes > MAX_ALL_UNREAD_BYTES;
    if (behind && over_limit) {
        km_listener_drop(km_inbox_listener(self->inbox), client->peer.id);
        abandon(client);
    }
}

static void add_result(connection *client, const km_frame_result *result) {
    if (client->filling.len + result->response.len > KM_MAX_FRAME_BYTES - KM_KIB(1))
        end_frame(client, (km_span){0});
    if (client->gone)
        return;
    if (client->filling.len == 0)
        km_reply_frame_put(&client->filling, &(km_reply_frame){.draining = client->front->draining});

    // A large response ends its frame, so that it can be sent without a copy into `filling`.
    if (result->response.len >= FULL_FRAME_BYTES / 4) {
        km_frame_put_result_head(&client->filling, result);
        end_frame(client, result->response);
        return;
    }
    km_frame_put_result(&client->filling, result);
    if (client->filling.len >= FULL_FRAME_BYTES)
        end_frame(client, (km_span){0});
    flush_soon(client);
}

static void send_pending_replies(connection *client) {
    while (client->held && window_is_open(client)) {
        transmit(client, km_buffer_span(&client->held->bytes), (km_span){0});
        free_oldest_held(client);
    }

    if (!window_is_open(client) || (client->filling.len == 0 && !client->owed_reply))
        return;
    if (client->filling.len == 0)
        km_reply_frame_put(&client->filling, &(km_reply_frame){.draining = client->front->draining});
    end_frame(client, (km_span){0});
}

static void flush(void *context) {
    front *self = context;
    while (self->to_flush) {
        connection *client = self->to_flush;
        self->to_flush = client->next_to_flush;
        if (!client->gone)
            send_pending_replies(client);
        client->flush_pending = false;
        if (client->gone && !client->requests) {
            km_caller_free(&client->caller);
            free(client);
        }
    }
}

static void close_slot(request *frame) {
    if (--frame->open > 0)
        return;
    DL_DELETE(frame->connection->requests, frame);
    frame->connection->request_bytes -= frame->bytes;
    frame->connection->front->request_bytes -= frame->bytes;
    flush_soon(frame->connection);
    km_message_free(&frame->message);
    free(frame);
}

static void call_is_done(km_call *call, const km_status *status, km_span response) {
    slot *done = KM_CONTAINER(call, slot, call);
    km_frame_result result = {
        .id = done->id, .code = status->code, .method = call->method ? call->method->id : 0, .response = response};
    if (status->code != KM_OK)
        result.message = km_span_of(status->message);
    add_result(done->request->connection, &result);
    close_slot(done->request);
}

static void start_call(request *frame, km_span item, int64_t now_us) {
    connection *client = frame->connection;
    km_frame_call asked;
    km_status status = km_frame_call_decode(item, &asked);
    slot *next = &frame->slots[frame->count++];
    next->request = frame;
    next->id = asked.id;
    next->call.method = km_method_by_id(asked.method);
    next->call.caller = client->caller;
    next->call.request = asked.request;
    next->call.idempotency_id = asked.idempotency_id;
    next->call.timeout_ms = asked.timeout_ms;
    next->call.done = call_is_done;
    next->call.lenient = false;
    next->call.in_batch = false;
    frame->open++;

    if (status.code == KM_OK && !next->call.method)
        status =
            km_fail(KM_UNSUPPORTED, "this coordinator has no method with the id %u; it may be older than the client",
                    asked.method);
    if (status.code != KM_OK)
        call_is_done(&next->call, &status, (km_span){0});
    else if (frame->over_limit)
        km_pipeline_reject(
            client->front->pipeline, &next->call,
            km_fail(KM_BUSY, "the coordinator is overloaded: too many frames are in flight; try again shortly"));
    else
        km_pipeline_submit_in_burst(client->front->pipeline, &next->call, now_us);
}

static void start_calls(connection *client, size_t count, km_message *message) {
    front *self = client->front;
    size_t own_bytes = sizeof(request) + count * sizeof(slot);
    // Not zeroed: that would cost as much as a stage of the pipeline.
    request *frame = malloc(own_bytes);
    if (!frame)
        km_panic("out of memory");
    // A client may take half of the room that the others have left.
    *frame = (request){.connection = client,
                       .message = message,
                       .bytes = own_bytes + km_message_span(message).len,
                       .over_limit = self->request_bytes + client->request_bytes > self->max_request_bytes,
                       .open = 1};
    client->request_bytes += frame->bytes;
    self->request_bytes += frame->bytes;
    DL_APPEND(client->requests, frame);

    int64_t now_us = self->loop->now_us;
    for (km_span rest = km_message_span(message), item; !client->gone && km_frame_next(&rest, &item);)
        start_call(frame, item, now_us);
    km_pipeline_end_burst(self->pipeline);
    close_slot(frame);
}

static KM_RESULT read_frame(km_span bytes, km_request_frame *out) {
    KM_TRY(km_request_frame_decode(bytes, out));
    if (out->protocol != KM_PROTOCOL)
        return km_fail(KM_INVALID, "broken frame: its protocol is %u, and this coordinator speaks %d", out->protocol,
                       KM_PROTOCOL);
    return KM_SUCCESS;
}

static connection *find(const front *self, uint32_t peer) {
    connection *client;
    HASH_FIND(hh, self->by_peer, &peer, sizeof peer, client);
    return client;
}

static void on_authenticated(void *context) {
    connection *client = context;
    if (!client->kept && !client->gone)
        km_inbox_keep(client->front->inbox, &client->peer);
    client->kept = true;
}

static void on_received(void *context, uint32_t peer, km_message *received) {
    KM_AUTO_PTR(km_message) message = received;
    connection *client = find(context, peer);
    if (!client)
        return;
    km_request_frame fields;
    km_status status = read_frame(km_message_span(message), &fields);
    flush_soon(client);
    if (status.code != KM_OK) {
        km_reply_frame_put(&client->filling, &(km_reply_frame){.fault = km_span_of(status.message)});
        end_frame(client, (km_span){0});
        return;
    }

    while (client->replies_seen < KM_MIN(fields.replies_seen, client->replies_sent)) {
        change_unread(client, 0, client->sent_bytes[client->replies_seen % KM_REPLY_WINDOW_FRAMES]);
        client->replies_seen++;
    }
    if (fields.ping)
        client->owed_reply = true;

    if (fields.call_count > 0) {
        km_caller_update(&client->caller, &(km_credentials){.token = fields.token,
                                                            .namespace = fields.namespace,
                                                            .address = client->peer.address,
                                                            .identity = client->peer.identity});
        km_caller_when_authenticated(client->caller, on_authenticated, client);
        start_calls(client, fields.call_count, message);
        message = NULL;
    }
}

static void on_joined(void *context, const km_peer *peer) {
    connection *client = KM_NEW(connection);
    client->front = context;
    client->peer = *peer;
    HASH_ADD(hh, client->front->by_peer, peer.id, sizeof peer->id, client);
}

static void on_left(void *context, uint32_t peer) {
    connection *client = find(context, peer);
    if (client)
        abandon(client);
}

static unsigned wanted_connections(const km_options *given) {
    return km_options_list(given, "listen")[0] ? (unsigned)km_options_number(given, "max-clients") : 0;
}

static KM_RESULT start(const km_front_context *context, void **state) {
    const char *const *urls = km_options_list(context->options, "listen");
    if (!urls[0])
        return KM_SUCCESS;
    front *self = KM_NEW(front);
    *state = self;
    self->loop = context->loop;
    self->pipeline = context->pipeline;
    self->max_request_bytes = 2 * (size_t)km_options_number(context->options, "max-call-bytes");
    km_timer_init(&self->flush, self->loop, flush, self);
    if (context->tls.cert_file)
        KM_TRY(km_tls_open(&context->tls, &self->tls));
    km_listener_config config = {.urls = urls, .tls = self->tls};
    km_link_events events = {.joined = on_joined, .received = on_received, .left = on_left, .context = self};
    return km_inbox_open(self->loop, &config, context->max_connections, &events, &self->inbox);
}

static void drain(void *state) {
    front *self = state;
    self->draining = true;
    for (connection *client = self->by_peer; client; client = client->hh.next) {
        client->owed_reply = true;
        flush_soon(client);
    }
}

static void stop(void *state) {
    km_inbox_close(((front *)state)->inbox);
}

static const km_option options[] = {
    {.name = "listen",
     .kind = KM_OPTION_LIST,
     .value_name = "URLS",
     .help = "Where libkeymill and kmsctl connect: tcp://, tls+tcp:// or ipc://"},
    {.name = "max-clients",
     .kind = KM_OPTION_NUMBER,
     .value_name = "N",
     .fallback = "4096",
     .help = "Their connections; at the limit the oldest that has shown no token makes room",
     .min = 1,
     .max = 1000000},
    {0},
};

const km_front km_nng_front = {.name = "nng",
                               .options = options,
                               .wanted_connections = wanted_connections,
                               .start = start,
                               .drain = drain,
                               .stop = stop};
