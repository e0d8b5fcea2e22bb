// The client port: frames of calls from libkeymill, or from any nng REQ socket.
//
// A request frame lives until its last call is done, and a client's state outlives its connection until its last frame
// has gone.
#include <stdatomic.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/base/limits.h"
#include "common/net/nng/nng_server.h"
#include "common/protocol/frame.h"
#include "coordinator/fronts/front.h"
#include "coordinator/memory/defaults.h"

// A frame of this size, with its slots, is taken from a stranger whatever the other strangers hold.
#define SMALL_FRAME_BYTES KM_KIB(16)
// A client's first frame may be its largest.
#define MIN_STRANGER_BYTES (KM_MAX_FRAME_BYTES + KM_MIB(1))
// What a result adds to its response or message, at most.
enum { RESULT_OVERHEAD_BYTES = 32 };
// Only an answer shows whether a token is valid. So a stranger is not dropped to make room while one of its first few
// frames waits for an answer. That allows for a login, and for a call that is refused before its token is looked at.
enum { PROTECTED_FRAMES = 4 };

// The request frames that are in flight on all threads. The pipeline counts only the calls that are open, but one small
// call keeps its whole frame in memory.
typedef struct {
    size_t max_bytes;
    atomic_size_t bytes, stranger_bytes;
} frame_memory;

typedef struct {
    km_submitter *submitter;
    km_tls *tls;
    km_nng_server *server;
    struct client *clients;
    frame_memory *frames, own_frames; // All instances use the first one's.
    unsigned max_connections;
    bool draining;
} front;

typedef struct client {
    struct client *prev, *next;
    front *front;
    km_nng_connection *connection; // NULL once it has closed.
    km_caller *caller;
    bool is_trusted, is_protected;
    unsigned protected_frames;
    struct request *requests;
    size_t request_bytes;
} client;

typedef struct {
    km_call call;
    struct request *request;
    uint64_t id;
} slot;

// A request frame. Its calls borrow from it until the last is done.
typedef struct request {
    struct request *prev, *next;
    client *client;
    km_nng_request message;
    size_t bytes; // The message and the slots.
    bool is_from_stranger;
    size_t count;
    size_t open; // The calls in flight, and one more while start_calls is still submitting them.
    slot slots[];
} request;

// ---- Replies

static void reply_without_results(client *peer, km_span backtrace, km_span fault) {
    km_buffer *frame = km_nng_reply(peer->connection, backtrace, fault.len + RESULT_OVERHEAD_BYTES);
    km_reply_frame_put(frame, &(km_reply_frame){.draining = peer->front->draining, .fault = fault});
}

static void add_result(client *peer, km_span backtrace, const km_frame_result *result) {
    size_t bytes = result->response.len + result->message.len + RESULT_OVERHEAD_BYTES;
    km_buffer *frame = km_nng_reply(peer->connection, backtrace, bytes);
    km_frame_put_result(frame, result);
    if (peer->front->draining)
        km_reply_frame_put(frame, &(km_reply_frame){.draining = true});
}

// Answers every call of a frame without the pipeline.
static void refuse_calls(client *peer, const km_nng_request *message, km_status why) {
    for (km_span rest = message->frame, item; km_frame_next(&rest, &item);) {
        km_frame_call asked;
        km_status status = km_frame_call_decode(item, &asked);
        const km_status *cause = status.code == KM_OK ? &why : &status;
        add_result(peer, message->backtrace,
                   &(km_frame_result){.id = asked.id, .code = cause->code, .message = km_span_of(cause->message)});
    }
}

// ---- Calls

static void free_if_unused(client *peer) {
    if (peer->connection || peer->requests)
        return;
    km_caller_free(&peer->caller);
    free(peer);
}

static void count_frame(const request *frame, size_t before, size_t after) {
    frame_memory *frames = frame->client->front->frames;
    frame->client->request_bytes += after - before;
    frames->bytes += after - before;
    if (frame->is_from_stranger)
        frames->stranger_bytes += after - before;
}

static void close_slot(request *frame) {
    if (--frame->open > 0)
        return;
    client *peer = frame->client;
    DL_DELETE(peer->requests, frame);
    count_frame(frame, frame->bytes, 0);
    km_buffer_free(&frame->message.bytes);
    free(frame);
    free_if_unused(peer);
}

static void protect_stranger(client *peer) {
    if (peer->protected_frames == PROTECTED_FRAMES)
        return;
    peer->protected_frames++;
    peer->is_protected = true;
    km_stream_set_idle(km_nng_stream(peer->connection), false);
}

static void review_stranger(client *peer, bool had_valid_token) {
    if (had_valid_token)
        km_nng_trust(peer->connection);
    else if (peer->is_protected)
        km_stream_set_idle(km_nng_stream(peer->connection), true);
    peer->is_trusted = had_valid_token;
    peer->is_protected = false;
}

static void call_is_done(km_call *call, const km_status *status, km_span response) {
    slot *done = KM_CONTAINER(call, slot, call);
    client *peer = done->request->client;
    if (peer->connection) {
        if (!peer->is_trusted)
            review_stranger(peer, call->had_valid_token);
        km_frame_result result = {
            .id = done->id, .code = status->code, .method = call->method ? call->method->id : 0, .response = response};
        if (status->code != KM_OK)
            result.message = km_span_of(status->message);
        add_result(peer, done->request->message.backtrace, &result);
    }
    close_slot(done->request);
}

static void start_call(request *frame, km_span item, bool has_no_room, int64_t now_us) {
    client *peer = frame->client;
    km_frame_call asked;
    km_status status = km_frame_call_decode(item, &asked);
    slot *next = &frame->slots[frame->count++];
    next->request = frame;
    next->id = asked.id;
    next->call.method = km_method_by_id(asked.method);
    next->call.caller = peer->caller;
    next->call.request = asked.request;
    next->call.idempotency_id = asked.idempotency_id;
    next->call.key_id = asked.key_id;
    next->call.timeout_ms = asked.timeout_ms;
    next->call.done = call_is_done;
    next->call.lenient = false;
    next->call.in_batch = false;
    next->call.front_has_no_room = has_no_room;
    next->call.had_valid_token = false;
    frame->open++;

    if (status.code == KM_OK && !next->call.method)
        status =
            km_fail(KM_UNSUPPORTED, "this coordinator has no method with the id %u; it may be older than the client",
                    asked.method);
    if (status.code == KM_OK)
        km_submitter_submit_in_burst(peer->front->submitter, &next->call, now_us);
    else
        call_is_done(&next->call, &status, (km_span){0});
}

static size_t request_size(size_t call_count) {
    return sizeof(request) + call_count * sizeof(slot);
}

static void start_calls(client *peer, size_t count, km_nng_request message) {
    front *self = peer->front;
    // A client may take half of the room that the others have left. The pipeline refuses the rest, and audits that.
    bool has_no_room = self->frames->bytes + peer->request_bytes > self->frames->max_bytes;
    // Not zeroed: that would cost as much as a stage of the pipeline.
    request *frame = malloc(request_size(count));
    if (!frame)
        km_panic("out of memory");
    *frame = (request){.client = peer,
                       .message = message,
                       .bytes = request_size(count) + message.bytes.len,
                       .is_from_stranger = !peer->is_trusted,
                       .open = 1};
    count_frame(frame, 0, frame->bytes);
    DL_APPEND(peer->requests, frame);
    if (!peer->is_trusted)
        protect_stranger(peer);

    int64_t now_us = km_now_us();
    for (km_span rest = message.frame, item; km_frame_next(&rest, &item);)
        start_call(frame, item, has_no_room, now_us);
    km_submitter_end_burst(self->submitter);
    close_slot(frame);
}

// ---- Connections

// Frames that the pipeline will refuse still take memory on their way to it, if that is on another thread.
static KM_RESULT check_room(const client *peer, size_t frame_bytes) {
    const frame_memory *frames = peer->front->frames;
    bool is_far_over = frames->bytes > frames->max_bytes + frames->max_bytes / 4 + 2 * (size_t)KM_MAX_FRAME_BYTES;
    bool strangers_are_over = !peer->is_trusted && peer->request_bytes + frame_bytes > SMALL_FRAME_BYTES &&
                              frames->stranger_bytes > KM_MAX(frames->max_bytes / 4, 2 * (size_t)KM_MAX_FRAME_BYTES);
    return is_far_over || strangers_are_over ? km_call_no_room_for_frame() : KM_SUCCESS;
}

static KM_RESULT read_frame(km_span bytes, km_request_frame *out) {
    KM_TRY(km_request_frame_decode(bytes, out));
    if (out->protocol != KM_PROTOCOL)
        return km_fail(KM_INVALID, "broken frame: its protocol is %u, and this coordinator speaks %d", out->protocol,
                       KM_PROTOCOL);
    return KM_SUCCESS;
}

// Returns whether the calls have taken the message over.
static bool take_calls(client *peer, const km_request_frame *fields, const km_nng_request *message) {
    const km_stream *stream = km_nng_stream(peer->connection);
    if (km_stream_is_surplus(stream)) {
        refuse_calls(
            peer, message,
            km_fail(KM_UNAVAILABLE,
                    "the coordinator's client port is full: it has its limit of %u connections; close some, or "
                    "raise --max-clients and the limit on file descriptors",
                    peer->front->max_connections));
        km_nng_finish(peer->connection);
        return false;
    }
    km_status room = check_room(peer, request_size(fields->call_count) + message->bytes.len);
    if (room.code != KM_OK) {
        refuse_calls(peer, message, room);
        return false;
    }

    const char *address = km_stream_is_on_unix_socket(stream) ? "local" : km_stream_address(stream);
    km_caller_update(&peer->caller, &(km_credentials){.token = fields->token,
                                                      .namespace = fields->namespace,
                                                      .address = address,
                                                      .identity = km_stream_identity(stream)});
    start_calls(peer, fields->call_count, *message);
    return true;
}

static void on_received(void *state, km_nng_request message) {
    client *peer = state;
    km_request_frame fields;
    km_status status = read_frame(message.frame, &fields);
    if (status.code != KM_OK) {
        reply_without_results(peer, message.backtrace, km_span_of(status.message));
        km_nng_flush(peer->connection); // A frame has room for only one fault.
    } else if (fields.ping) {
        reply_without_results(peer, message.backtrace, (km_span){0});
    }
    if (status.code != KM_OK || fields.call_count == 0 || !take_calls(peer, &fields, &message))
        km_buffer_free(&message.bytes);
}

static void *on_opened(void *context, km_nng_connection *connection) {
    client *peer = KM_NEW(client);
    *peer = (client){.front = context, .connection = connection};
    DL_APPEND(peer->front->clients, peer);
    return peer;
}

static void on_closed(void *state) {
    client *peer = state;
    peer->connection = NULL;
    DL_DELETE(peer->front->clients, peer);
    for (request *frame = peer->requests; frame; frame = frame->next)
        for (size_t i = 0; i < frame->count; i++)
            km_submitter_cancel(&frame->slots[i].call);
    free_if_unused(peer);
}

// ---- The front

static unsigned wanted_connections(const km_options *given, const km_memory_bounds *memory) {
    return km_options_list(given, "listen")[0] ? km_memory_bounds_connections(memory, given, "max-clients") : 0;
}

static KM_RESULT start(const km_front_context *context, void **state) {
    front *first = context->first;
    front *self = KM_NEW(front);
    *state = self;
    self->submitter = context->submitter;
    self->max_connections = context->max_connections;
    self->own_frames.max_bytes = 2 * context->memory->bytes[KM_BOUND_CALLS];
    self->frames = first ? first->frames : &self->own_frames;
    KM_TRY(km_front_open_tls(context, NULL, &self->tls));

    size_t max_buffered_bytes = context->memory->bytes[KM_BOUND_CLIENT_BUFFERED];
    const km_nng_config config = {.urls = km_options_list(context->options, "listen"),
                                  .tls = self->tls,
                                  .max_connections = context->max_connections,
                                  .max_buffered_bytes = max_buffered_bytes,
                                  .max_stranger_bytes = KM_MAX(max_buffered_bytes / 4, MIN_STRANGER_BYTES),
                                  .stall_timeout_ms = km_options_number(context->options, "client-stall-timeout"),
                                  .sibling = first ? first->server : NULL};
    const km_nng_events events = {.opened = on_opened, .received = on_received, .closed = on_closed, .context = self};
    return km_nng_server_open(context->loop, &config, &events, &self->server);
}

// The port stays open, so that a client which dials now is told why it should go elsewhere.
static void drain(void *state) {
    front *self = state;
    self->draining = true;
    for (client *peer = self->clients; peer; peer = peer->next)
        reply_without_results(peer, KM_NNG_FIXED_BACKTRACE, (km_span){0});
}

// A stranger that does not read must not hold up the drain.
static bool is_answering(void *state) {
    for (const client *peer = ((front *)state)->clients; peer; peer = peer->next)
        if (peer->is_trusted && km_stream_output(km_nng_stream(peer->connection))->len > 0)
            return true;
    return false;
}

static void stop(void *state) {
    front *self = state;
    km_nng_server_free(&self->server);
    km_tls_free(&self->tls);
    free(self);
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
    {.name = "client-max-buffered",
     .kind = KM_OPTION_BYTES,
     .value_name = "BYTES",
     .fallback = KM_MIB_TEXT(KM_DEFAULT_CLIENT_BUFFERED_MIB),
     .help = "Memory for their unfinished frames and unread replies; beyond it the slowest are dropped. Those that "
             "have shown no token get a quarter as much",
     .min = 48 << 20},
    {.name = "client-stall-timeout",
     .kind = KM_OPTION_DURATION,
     .value_name = "TIME",
     .fallback = "30s",
     .help = "Drop one whose frame takes this long to arrive, or that reads nothing of its replies for this long",
     .min = 100,
     .max = 3600000},
    {0},
};

const km_front km_nng_front = {.name = "nng",
                               .options = options,
                               .wanted_connections = wanted_connections,
                               .start = start,
                               .drain = drain,
                               .is_answering = is_answering,
                               .stop = stop};
