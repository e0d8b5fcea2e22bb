// Replies are built in place, at the end of the stream's output. The last one's length is filled in when it is complete
// or when the stream is about to write.
#include "common/net/nng/nng_server.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/net/loop/budget.h"
#include "common/net/nng/link_url.h"

// A reply frame leaves once it is this large, so that it stays in the CPU's cache.
#define FULL_FRAME_BYTES KM_KIB(256)
// What a connection may hold whatever the others do, so that large senders cannot shut out ordinary calls.
#define FREE_ALLOWANCE_BYTES KM_KIB(4)

enum {
    // However fast others arrive, a connection has this long to send its first call.
    REPLACE_AFTER_MS = 100,
    SURPLUS_LIFETIME_MS = 2000,
    INPUT_GROWTH = 4,
};

// The connections of one kind that hold memory.
typedef struct {
    km_budget budget;
    km_nng_connection *oldest; // In the order in which they began to.
} holders;

struct km_nng_server {
    km_nng_config config;
    km_nng_events events;
    km_stream_server *streams;
    holders strangers, trusted;
};

typedef enum { GREETING, PREFIX, MESSAGE, ENDED } phase;

struct km_nng_connection {
    km_nng_server *server;
    km_stream *stream;
    void *state;
    bool on_unix_socket;

    phase phase;
    size_t wanted_bytes; // Of the part that `phase` names.
    km_buffer input;     // What has arrived of it.
    bool is_timed;       // The stream's deadline runs for the greeting, or for the frame that is arriving.

    bool is_replying;
    size_t reply_offset, frame_offset; // In the output: where the last reply begins, and where its frame does.
    size_t last_reply_bytes;

    holders *group;
    size_t held_bytes;
    km_nng_connection *prev, *next; // Among the holders.
};

// ---- Memory

static void set_held_bytes(km_nng_connection *connection, size_t bytes) {
    holders *group = connection->group;
    if (connection->held_bytes > 0 && bytes == 0)
        DL_DELETE(group->oldest, connection);
    if (connection->held_bytes == 0 && bytes > 0)
        DL_APPEND(group->oldest, connection);
    km_budget_change(&group->budget, connection->held_bytes, bytes);
    connection->held_bytes = bytes;
}

static void drop(km_nng_connection *connection) {
    connection->phase = ENDED;
    km_buffer_free(&connection->input);
    set_held_bytes(connection, 0);
    km_stream_abort(connection->stream);
}

// Dropping the largest would let many small frames that never end shut out every large one.
static bool evict_oldest(km_budget *budget, const void *spared) {
    (void)spared;
    km_nng_connection *oldest = KM_CONTAINER(budget, holders, budget)->oldest;
    if (oldest)
        drop(oldest);
    return oldest != NULL;
}

// It may drop this connection too.
static void update_held_bytes(km_nng_connection *connection) {
    const km_buffer *output = km_stream_output(connection->stream);
    size_t held = connection->input.capacity + (output->len > 0 ? output->capacity : 0);
    if (connection->phase == ENDED || held <= FREE_ALLOWANCE_BYTES) {
        set_held_bytes(connection, 0);
    } else if (output->len > connection->server->config.max_buffered_bytes / 2) {
        drop(connection);
    } else {
        set_held_bytes(connection, held);
        km_budget_make_room(&connection->group->budget, NULL);
    }
}

void km_nng_trust(km_nng_connection *connection) {
    set_held_bytes(connection, 0);
    connection->group = &connection->server->trusted;
    km_stream_set_idle(connection->stream, false);
    update_held_bytes(connection);
}

// ---- Requests

static void expect(km_nng_connection *connection, phase next, size_t bytes) {
    connection->phase = next;
    connection->wanted_bytes = bytes;
}

static void set_timed(km_nng_connection *connection, bool timed) {
    if (timed == connection->is_timed || km_stream_is_surplus(connection->stream))
        return;
    connection->is_timed = timed;
    int64_t timeout_us = connection->server->config.stall_timeout_ms * KM_US_PER_MS;
    km_stream_set_deadline(connection->stream, timed ? km_now_us() + timeout_us : 0);
}

static void expect_prefix(km_nng_connection *connection) {
    set_timed(connection, false);
    expect(connection, PREFIX, km_nng_prefix_bytes(connection->on_unix_socket));
}

static KM_RESULT take_greeting(km_nng_connection *connection) {
    KM_TRY(km_nng_check_greeting(km_buffer_span(&connection->input), KM_NNG_REQUESTER));
    km_buffer_truncate(&connection->input, 0);
    expect_prefix(connection);
    return KM_SUCCESS;
}

static KM_RESULT take_prefix(km_nng_connection *connection) {
    size_t message_bytes = 0;
    KM_TRY(km_nng_read_prefix(km_buffer_span(&connection->input), connection->on_unix_socket, &message_bytes));
    km_buffer_truncate(&connection->input, 0);
    expect(connection, MESSAGE, message_bytes);
    return KM_SUCCESS;
}

static KM_RESULT take_message(km_nng_connection *connection) {
    km_nng_request request = {.bytes = connection->input};
    KM_TRY(km_nng_split_message(km_buffer_span(&request.bytes), &request.backtrace, &request.frame));
    connection->input = (km_buffer){0};
    expect_prefix(connection);
    update_held_bytes(connection);
    connection->server->events.received(connection->state, request);
    return KM_SUCCESS;
}

// The buffer grows only as bytes come, so that a mere prefix cannot use up a budget.
static void add_input(km_nng_connection *connection, km_span bytes) {
    km_buffer *input = &connection->input;
    if (bytes.len > input->capacity - input->len)
        km_buffer_reserve(input,
                          KM_MIN(INPUT_GROWTH * (input->len + bytes.len), connection->wanted_bytes) - input->len);
    km_buffer_append(input, bytes);
}

static void on_received(void *state, km_span bytes) {
    static typeof(take_message) *const takers[] = {
        [GREETING] = take_greeting, [PREFIX] = take_prefix, [MESSAGE] = take_message};
    km_nng_connection *connection = state;
    while (connection->phase != ENDED) {
        size_t count = KM_MIN(bytes.len, connection->wanted_bytes - connection->input.len);
        add_input(connection, (km_span){bytes.data, count});
        bytes = km_span_from(bytes, count);
        if (connection->input.len < connection->wanted_bytes)
            break;
        // After a fault in the framing, nothing that could be sent would be understood.
        if (takers[connection->phase](connection).code != KM_OK)
            drop(connection);
    }
    set_timed(connection, connection->phase != PREFIX || connection->input.len > 0);
    update_held_bytes(connection);
}

// ---- Replies

static void complete_reply(km_nng_connection *connection) {
    if (!connection->is_replying)
        return;
    km_buffer *out = km_stream_output(connection->stream);
    connection->is_replying = false;
    connection->last_reply_bytes = out->len - connection->reply_offset;
    km_nng_set_length(out, connection->reply_offset, connection->on_unix_socket);
}

static bool can_extend_reply(const km_nng_connection *connection, const km_buffer *out, km_span backtrace) {
    size_t backtrace_offset = connection->reply_offset + km_nng_prefix_bytes(connection->on_unix_socket);
    return connection->is_replying && km_span_equal(backtrace, (km_span){out->data + backtrace_offset,
                                                                         connection->frame_offset - backtrace_offset});
}

km_buffer *km_nng_reply(km_nng_connection *connection, km_span backtrace, size_t bytes) {
    km_buffer *out = km_stream_output(connection->stream);
    if (connection->is_replying && out->len - connection->frame_offset + bytes > FULL_FRAME_BYTES)
        km_nng_flush(connection);
    if (can_extend_reply(connection, out, backtrace))
        return out;

    complete_reply(connection);
    // A client's replies tend to be alike, so this saves growing the buffer step by step.
    km_buffer_reserve(out, KM_MAX(bytes, KM_MIN(connection->last_reply_bytes, FULL_FRAME_BYTES)));
    connection->is_replying = true;
    connection->reply_offset = out->len;
    km_nng_put_head(out, connection->on_unix_socket, backtrace, 0);
    connection->frame_offset = out->len;
    km_stream_wake(connection->stream);
    return out;
}

void km_nng_flush(km_nng_connection *connection) {
    complete_reply(connection);
    km_stream_flush(connection->stream);
    update_held_bytes(connection);
}

void km_nng_finish(km_nng_connection *connection) {
    complete_reply(connection);
    connection->phase = ENDED;
    km_stream_finish(connection->stream);
}

static void on_flushing(void *state) {
    complete_reply(state);
    update_held_bytes(state);
}

static void on_drained(void *state) {
    update_held_bytes(state);
}

// ---- Connections

static void *on_opened(void *context, km_stream *stream) {
    km_nng_server *server = context;
    km_nng_connection *connection = KM_NEW(km_nng_connection);
    *connection = (km_nng_connection){.server = server,
                                      .stream = stream,
                                      .on_unix_socket = km_stream_is_on_unix_socket(stream),
                                      .group = &server->strangers};
    expect(connection, GREETING, KM_NNG_GREETING_BYTES);
    set_timed(connection, true);
    if (km_stream_is_surplus(stream))
        km_stream_set_deadline(stream, km_now_us() + SURPLUS_LIFETIME_MS * KM_US_PER_MS);

    km_nng_put_greeting(km_stream_output(stream), KM_NNG_REPLIER);
    km_stream_wake(stream);
    connection->state = server->events.opened(server->events.context, connection);
    return connection;
}

static void on_closed(void *state) {
    km_nng_connection *connection = state;
    connection->server->events.closed(connection->state);
    set_held_bytes(connection, 0);
    km_buffer_free(&connection->input);
    free(connection);
}

km_stream *km_nng_stream(const km_nng_connection *connection) {
    return connection->stream;
}

// ---- The server

static KM_RESULT listen_on(km_nng_server *server, const char *text) {
    km_link_url url;
    KM_TRY(km_link_url_parse(text, &url));
    KM_TRY(km_link_url_check_to_listen(&url, server->config.tls != NULL));

    km_link_addresses addresses;
    KM_TRY(km_link_url_resolve(&url, &addresses));
    KM_AUTO(km_buffer) address = {0};
    km_buffer_printf(&address, "%s%s", url.scheme == KM_LINK_IPC ? "unix:" : "",
                     strstr(addresses.urls[0], "://") + strlen("://"));
    return km_stream_server_listen(server->streams, km_buffer_text(&address),
                                   url.scheme == KM_LINK_TLS ? server->config.tls : NULL);
}

km_status km_nng_server_open(km_loop *loop, const km_nng_config *config, const km_nng_events *events,
                             km_nng_server **out) {
    KM_AUTO_PTR(km_nng_server) server = KM_NEW(km_nng_server);
    *server = (km_nng_server){.config = *config, .events = *events};
    km_nng_server *sibling = config->sibling;
    km_budget_open(&server->strangers.budget, config->max_stranger_bytes, evict_oldest, loop,
                   sibling ? &sibling->strangers.budget : NULL);
    km_budget_open(&server->trusted.budget, config->max_buffered_bytes, evict_oldest, loop,
                   sibling ? &sibling->trusted.budget : NULL);

    const km_stream_config stream = {.max_connections = config->max_connections,
                                     .write_timeout_ms = config->stall_timeout_ms,
                                     .replace_after_ms = REPLACE_AFTER_MS,
                                     .takes_surplus = true,
                                     .ends_with_certificate = true,
                                     .loop = loop};
    const km_stream_events stream_events = {.opened = on_opened,
                                            .received = on_received,
                                            .flushing = on_flushing,
                                            .drained = on_drained,
                                            .closed = on_closed,
                                            .context = server};
    KM_TRY(km_stream_server_open(loop->base, &stream, &stream_events, sibling ? sibling->streams : NULL,
                                 &server->streams));
    for (const char *const *url = config->urls; *url && !sibling; url++)
        KM_TRY(listen_on(server, *url));
    *out = server;
    server = NULL;
    return KM_SUCCESS;
}

void km_nng_server_free(km_nng_server **server) {
    if (!*server)
        return;
    km_stream_server_free(&(*server)->streams);
    km_budget_close(&(*server)->strangers.budget);
    km_budget_close(&(*server)->trusted.budget);
    free(*server);
    *server = NULL;
}
