#include "common/net/http/http_server.h"

#include <stdlib.h>

#include "common/formats/encoding.h"

struct km_http_server {
    km_http_events events;
    size_t max_body_bytes;
    km_request_server *requests;
};

struct km_http_connection {
    km_http_server *server;
    km_request_connection *requests;
    km_http_parser *parser; // NULL once no more is read.
    const km_http_request *request;
    void *state;
};

static const char *status_text(unsigned status) {
    static const struct {
        unsigned status;
        const char *text;
    } texts[] = {
        {200, "OK"},
        {204, "No Content"},
        {302, "Found"},
        {304, "Not Modified"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {415, "Unsupported Media Type"},
        {422, "Unprocessable Content"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {499, "Client Closed Request"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
    };
    for (size_t i = 0; i < KM_COUNT(texts); i++)
        if (texts[i].status == status)
            return texts[i].text;
    return "Status";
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

static km_buffer *output_of(const km_http_connection *connection) {
    return km_stream_output(km_request_stream(connection->requests));
}

static void refuse(km_http_connection *connection, unsigned status, const char *reason) {
    const km_http_events *events = &connection->server->events;
    km_http_refusal refusal = {.status = status, .headers = KM_HTTP_NO_STORE};
    if (events->refusing && connection->parser)
        events->refusing(km_http_parser_path(connection->parser), reason, &refusal);
    if (refusal.body.len == 0)
        km_buffer_printf(&refusal.body, "{\"errors\":[\"%s\"]}\n", reason);

    km_buffer *out = output_of(connection);
    put_head(out, refusal.status, "application/json", refusal.body.len, refusal.headers, "Connection: close\r\n");
    km_buffer_append(out, km_buffer_span(&refusal.body));
    km_buffer_free(&refusal.body);
    km_http_parser_free(&connection->parser);
    km_request_finish(connection->requests);
}

void km_http_respond_with(km_http_connection *connection, unsigned status, const char *content_type,
                          const char *headers, km_span body) {
    const km_http_request *request = connection->request;
    if (!request)
        km_panic("an HTTP request was answered twice");
    bool keep_alive = request->keep_alive && !km_request_is_last(connection->requests);
    const char *persistence = request->is_http_1_0 ? "Connection: keep-alive\r\n" : "";
    km_buffer *out = output_of(connection);
    put_head(out, status, content_type, body.len, headers, keep_alive ? persistence : "Connection: close\r\n");
    if (has_body(status) && !km_span_is(request->method, "HEAD"))
        km_buffer_append(out, body);

    connection->request = NULL;
    if (keep_alive)
        km_http_parser_reset(connection->parser);
    else
        km_http_parser_free(&connection->parser);
    km_request_answered(connection->requests, keep_alive);
}

void km_http_respond(km_http_connection *connection, unsigned status, const char *content_type, km_span body) {
    km_http_respond_with(connection, status, content_type, KM_HTTP_NO_STORE, body);
}

static void *on_opened(void *context, km_request_connection *requests) {
    km_http_server *server = context;
    km_http_connection *connection = KM_NEW(km_http_connection);
    *connection = (km_http_connection){
        .server = server, .requests = requests, .parser = km_http_parser_new(server->max_body_bytes)};
    return connection;
}

static bool read_request(void *state, km_span *in) {
    km_http_connection *connection = state;
    km_http_progress progress = km_http_parser_feed(connection->parser, in);
    connection->request = progress.request;
    if (progress.refusal) {
        refuse(connection, progress.refusal, progress.reason);
    } else if (!progress.request && progress.send_continue) {
        km_buffer_append_text(output_of(connection), "HTTP/1.1 100 Continue\r\n\r\n");
        km_stream_flush(km_request_stream(connection->requests));
    }
    return progress.request != NULL;
}

static void handle_request(void *state) {
    km_http_connection *connection = state;
    const km_http_events *events = &connection->server->events;
    events->request(events->context, connection, connection->request);
}

static size_t held_bytes(const void *state) {
    const km_http_connection *connection = state;
    return connection->parser ? km_http_parser_held_bytes(connection->parser) : 0;
}

static void evict(void *state) {
    refuse(state, 503, "the server holds too many large requests; try again shortly");
}

static void on_closed(void *state) {
    km_http_connection *connection = state;
    const km_http_events *events = &connection->server->events;
    if (connection->state && events->closed)
        events->closed(events->context, connection->state);
    km_http_parser_free(&connection->parser);
    free(connection);
}

KM_RESULT km_http_server_open(struct event_base *base, const km_http_config *config, const km_http_events *events,
                              km_http_server **out) {
    km_http_server *server = KM_NEW(km_http_server);
    *server = (km_http_server){.events = *events, .max_body_bytes = config->max_body_bytes ?: KM_KIB(4)};

    km_request_config requests = {.stream = config->stream,
                                  .max_buffered_bytes = config->max_buffered_bytes ?: KM_MIB(4),
                                  .request_timeout_ms = config->request_timeout_ms ?: 30000,
                                  .idle_timeout_ms = config->idle_timeout_ms ?: 300000,
                                  .sibling = config->sibling ? config->sibling->requests : NULL};
    requests.stream.max_connections = config->stream.max_connections ?: 256;
    requests.stream.write_timeout_ms = config->stream.write_timeout_ms ?: 30000;
    if (config->other_protocol)
        requests.protocols[requests.protocol_count++] = *config->other_protocol;
    requests.protocols[requests.protocol_count++] = (km_request_protocol){.opened = on_opened,
                                                                          .read = read_request,
                                                                          .handle = handle_request,
                                                                          .held_bytes = held_bytes,
                                                                          .evict = evict,
                                                                          .closed = on_closed,
                                                                          .context = server};

    km_status status = km_request_server_open(base, &requests, &server->requests);
    if (status.code == KM_OK)
        *out = server;
    else
        km_http_server_free(&server);
    return status;
}

void km_http_server_drain(km_http_server *server) {
    km_request_server_drain(server->requests);
}

bool km_http_server_is_answering(const km_http_server *server) {
    return km_request_server_is_answering(server->requests);
}

void km_http_server_free(km_http_server **server) {
    if (!*server)
        return;
    km_request_server_free(&(*server)->requests);
    free(*server);
    *server = NULL;
}

void km_http_set_from_stranger(km_http_connection *connection) {
    km_request_set_from_stranger(connection->requests);
}

void km_http_discard_body(km_http_connection *connection) {
    km_http_parser_discard_body(connection->parser);
}

void **km_http_state(km_http_connection *connection) {
    return &connection->state;
}

const km_stream *km_http_stream(const km_http_connection *connection) {
    return km_request_stream(connection->requests);
}
