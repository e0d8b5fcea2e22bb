#include "common/net/http/http_server.h"

#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/formats/encoding.h"
#include "common/net/loop/budget.h"

// What a connection may hold whatever the others do, so that large senders cannot shut out ordinary requests.
#define FREE_ALLOWANCE_BYTES KM_KIB(12)

struct km_http_server {
    km_http_config config;
    km_http_events events;
    km_stream_server *streams;
    km_budget buffered;
    km_http_connection *holders; // The connections that count towards it.
    size_t handling_count;
    bool draining;
};

typedef enum { IDLE, READING, HANDLING, WRITING, FINISHED } phase;

struct km_http_connection {
    km_http_server *server;
    km_stream *stream;
    km_http_parser *parser; // Made when the first byte comes.
    const km_http_request *request;
    km_buffer pipelined; // Later requests, which came while one was open. Reading is paused while there is any.
    size_t buffered_bytes;
    km_http_connection *prev, *next; // Among the holders.
    phase phase;
    void *state;
};

static const char *status_text(unsigned status) {
    static const struct {
        unsigned status;
        const char *text;
    } texts[] = {
        {200, "OK"},
        {204, "No Content"},
        {304, "Not Modified"},
        {400, "Bad Request"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {413, "Content Too Large"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
    };
    for (size_t i = 0; i < KM_COUNT(texts); i++)
        if (texts[i].status == status)
            return texts[i].text;
    return "Status";
}

static void enter(km_http_connection *connection, phase next) {
    const km_http_config *config = &connection->server->config;
    if (connection->phase == HANDLING)
        connection->server->handling_count--;
    if (next == HANDLING)
        connection->server->handling_count++;
    connection->phase = next;
    int64_t timeout_ms = next == IDLE ? config->idle_timeout_ms : config->request_timeout_ms;
    bool awaits_request = next == IDLE || next == READING;
    km_stream_set_deadline(connection->stream, awaits_request ? km_now_us() + timeout_ms * KM_US_PER_MS : 0);
    // A request that is still arriving may be dropped to make room too, or slow senders could fill the server.
    km_stream_set_idle(connection->stream, next != HANDLING);
}

static void set_buffered_bytes(km_http_connection *connection, size_t bytes) {
    km_http_server *server = connection->server;
    if (connection->buffered_bytes > 0 && bytes == 0)
        DL_DELETE(server->holders, connection);
    if (connection->buffered_bytes == 0 && bytes > 0)
        DL_APPEND(server->holders, connection);
    km_budget_change(&server->buffered, connection->buffered_bytes, bytes);
    connection->buffered_bytes = bytes;
}

static bool has_body(unsigned status) {
    return status != 204 && status != 304;
}

static void put_head(km_buffer *out, unsigned status, const char *content_type, size_t body_len, const char *headers,
                     const char *last) {
    km_buffer_append_text(out, "HTTP/1.1 ");
    km_decimal_encode(status, out);
    km_buffer_append_byte(out, ' ');
    km_buffer_append_text(out, status_text(status));
    if (has_body(status)) {
        km_buffer_append_text(out, "\r\nContent-Type: ");
        km_buffer_append_text(out, content_type);
        km_buffer_append_text(out, "\r\nContent-Length: ");
        km_decimal_encode(body_len, out);
    }
    km_buffer_append_text(out, "\r\n");
    km_buffer_append_text(out, headers);
    km_buffer_append_text(out, last);
    km_buffer_append_text(out, "\r\n");
}

static void finish(km_http_connection *connection) {
    enter(connection, FINISHED);
    km_http_parser_free(&connection->parser);
    km_stream_finish(connection->stream);
}

static void refuse(km_http_connection *connection, unsigned status, const char *reason) {
    char body[256];
    snprintf(body, sizeof body, "{\"errors\":[\"%s\"]}\n", reason);
    km_buffer *out = km_stream_output(connection->stream);
    put_head(out, status, "application/json", strlen(body), KM_HTTP_NO_STORE, "Connection: close\r\n");
    km_buffer_append_text(out, body);
    finish(connection);
}

// The connection that holds most while it waits for its client, not for a handler. NULL if there is none.
static km_http_connection *largest_waiting_holder(const km_http_server *server, const km_http_connection *spared) {
    km_http_connection *largest = NULL;
    for (km_http_connection *holder = server->holders; holder; holder = holder->next)
        if (holder != spared && holder->phase != HANDLING &&
            (!largest || holder->buffered_bytes > largest->buffered_bytes))
            largest = holder;
    return largest;
}

// The largest holder is dropped, so that a few huge requests which never end cannot shut out all others.
static bool evict_largest(km_budget *buffered, const void *spared) {
    km_http_connection *evicted = largest_waiting_holder(KM_CONTAINER(buffered, km_http_server, buffered), spared);
    if (!evicted)
        return false;
    set_buffered_bytes(evicted, 0);
    if (evicted->phase == IDLE || evicted->phase == READING) {
        refuse(evicted, 503, "the server holds too many large requests; try again shortly");
    } else {
        evicted->phase = FINISHED;
        km_stream_abort(evicted->stream);
    }
    return true;
}

// Brings the server's count up to date, and makes room if need be. A reply that was just made is spared.
static void update_buffered_bytes(km_http_connection *connection, bool just_replied) {
    size_t held = connection->pipelined.capacity + km_stream_output(connection->stream)->len +
                  (connection->parser ? km_http_parser_held_bytes(connection->parser) : 0);
    bool grew = held > FREE_ALLOWANCE_BYTES && held > connection->buffered_bytes;
    set_buffered_bytes(connection, held > FREE_ALLOWANCE_BYTES ? held : 0);
    if (grew)
        km_budget_make_room(&connection->server->buffered, just_replied ? connection : NULL);
}

void km_http_respond_with(km_http_connection *connection, unsigned status, const char *content_type,
                          const char *headers, km_span body) {
    if (connection->phase != HANDLING)
        km_panic("an HTTP request was answered twice");
    const km_http_request *request = connection->request;
    bool keep_alive = request->keep_alive && !connection->server->draining;
    const char *persistence = request->is_http_1_0 ? "Connection: keep-alive\r\n" : "";
    km_buffer *out = km_stream_output(connection->stream);
    put_head(out, status, content_type, body.len, headers, keep_alive ? persistence : "Connection: close\r\n");
    if (has_body(status) && !km_span_is(request->method, "HEAD"))
        km_buffer_append(out, body);
    connection->request = NULL;

    if (keep_alive) {
        km_http_parser_reset(connection->parser);
        km_stream_flush(connection->stream);
        enter(connection, out->len > 0 || connection->pipelined.len > 0 ? WRITING : IDLE);
        if (out->len == 0 && connection->pipelined.len > 0)
            km_stream_wake(connection->stream);
    } else {
        finish(connection);
    }
    update_buffered_bytes(connection, true);
}

void km_http_respond(km_http_connection *connection, unsigned status, const char *content_type, km_span body) {
    km_http_respond_with(connection, status, content_type, KM_HTTP_NO_STORE, body);
}

// Handles requests from *in for as long as each is answered and written at once.
static void take_requests(km_http_connection *connection, km_span *in) {
    km_http_server *server = connection->server;
    while (in->len > 0 && (connection->phase == IDLE || connection->phase == READING)) {
        if (!connection->parser)
            connection->parser = km_http_parser_new(server->config.max_body_bytes);
        km_http_progress progress = km_http_parser_feed(connection->parser, in);
        if (progress.refusal)
            refuse(connection, progress.refusal, progress.reason);
        update_buffered_bytes(connection, false);
        if (connection->phase == FINISHED)
            return;
        if (progress.request) {
            enter(connection, HANDLING);
            connection->request = progress.request;
            server->events.request(server->events.context, connection, progress.request);
        } else {
            if (connection->phase == IDLE)
                enter(connection, READING);
            if (progress.send_continue) {
                km_buffer_append_text(km_stream_output(connection->stream), "HTTP/1.1 100 Continue\r\n\r\n");
                km_stream_flush(connection->stream);
            }
        }
    }
}

static void on_received(void *state, km_span bytes) {
    km_http_connection *connection = state;
    take_requests(connection, &bytes);
    if (bytes.len > 0 && connection->phase != FINISHED) {
        km_buffer_append(&connection->pipelined, bytes);
        km_stream_pause_reading(connection->stream, true);
    }
    update_buffered_bytes(connection, false);
}

static void on_drained(void *state) {
    km_http_connection *connection = state;
    if (connection->phase != WRITING)
        return;
    enter(connection, IDLE);
    KM_AUTO(km_buffer) pipelined = connection->pipelined;
    connection->pipelined = (km_buffer){0};
    on_received(connection, km_buffer_span(&pipelined));
    if (connection->pipelined.len == 0)
        km_stream_pause_reading(connection->stream, false);
}

static void *on_opened(void *context, km_stream *stream) {
    km_http_connection *connection = KM_NEW(km_http_connection);
    *connection = (km_http_connection){.server = context, .stream = stream};
    enter(connection, IDLE);
    return connection;
}

static void on_closed(void *state) {
    km_http_connection *connection = state;
    km_http_server *server = connection->server;
    if (connection->state && server->events.closed)
        server->events.closed(server->events.context, connection->state);
    if (connection->phase == HANDLING)
        server->handling_count--;
    set_buffered_bytes(connection, 0);
    km_http_parser_free(&connection->parser);
    km_buffer_free(&connection->pipelined);
    free(connection);
}

static km_http_config with_defaults(km_http_config config) {
    config.stream.max_connections = config.stream.max_connections ?: 256;
    config.stream.write_timeout_ms = config.stream.write_timeout_ms ?: 30000;
    config.max_body_bytes = config.max_body_bytes ?: KM_KIB(4);
    config.max_buffered_bytes = config.max_buffered_bytes ?: KM_MIB(4);
    config.request_timeout_ms = config.request_timeout_ms ?: 30000;
    config.idle_timeout_ms = config.idle_timeout_ms ?: 300000;
    return config;
}

KM_RESULT km_http_server_open(struct event_base *base, const km_http_config *config, const km_http_events *events,
                              km_http_server **out) {
    km_http_server *server = KM_NEW(km_http_server);
    *server = (km_http_server){.config = with_defaults(*config), .events = *events};
    const km_stream_events stream_events = {
        .opened = on_opened, .received = on_received, .drained = on_drained, .closed = on_closed, .context = server};
    km_http_server *sibling = config->sibling;
    km_budget_open(&server->buffered, server->config.max_buffered_bytes, evict_largest, config->stream.loop,
                   sibling ? &sibling->buffered : NULL);
    km_status status = km_stream_server_open(base, &server->config.stream, &stream_events,
                                             sibling ? sibling->streams : NULL, &server->streams);
    if (status.code == KM_OK)
        *out = server;
    else
        km_http_server_free(&server);
    return status;
}

void km_http_server_drain(km_http_server *server) {
    server->draining = true;
    km_stream_server_stop_accepting(server->streams);
}

bool km_http_server_is_answering(const km_http_server *server) {
    return server->handling_count > 0 || km_stream_server_has_output(server->streams);
}

void km_http_server_free(km_http_server **server) {
    if (!*server)
        return;
    km_stream_server_free(&(*server)->streams);
    km_budget_close(&(*server)->buffered);
    free(*server);
    *server = NULL;
}

void km_http_discard_body(km_http_connection *connection) {
    km_http_parser_discard_body(connection->parser);
}

void **km_http_state(km_http_connection *connection) {
    return &connection->state;
}

const km_stream *km_http_stream(const km_http_connection *connection) {
    return connection->stream;
}
