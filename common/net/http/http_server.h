// An HTTP/1.1 server with bounds on sizes, time and memory. A connection has one request open at a time.
// A server and its connections belong to its loop's thread.
#pragma once

#include "common/net/http/http_parser.h"
#include "common/net/stream/request_server.h"

typedef struct km_http_server km_http_server;
typedef struct km_http_connection km_http_connection;

// The JSON reply to a request that the server refuses itself, such as one that is too large.
typedef struct {
    unsigned status;
    const char *headers; // As for km_http_respond_with.
    km_buffer body;      // If it stays empty, it becomes {"errors":[reason]}.
} km_http_refusal;

typedef struct {
    // Answer with km_http_respond, now or later. The request lasts until then, or until `closed`.
    void (*request)(void *context, km_http_connection *connection, const km_http_request *request);
    // Optional. A connection that had a state is gone, and must not be answered. Never runs inside a km_http function.
    void (*closed)(void *context, void *state);
    void *context;
    // Optional. It may put a refusal into the form that the clients of this path read. See km_http_parser_path.
    void (*refusing)(km_span path, const char *reason, km_http_refusal *refusal);
} km_http_events;

// Zero gives each number its default, which suits a health port.
typedef struct {
    km_stream_config stream;    // 256 connections, and 30 s for a write.
    size_t max_body_bytes;      // 4 KiB.
    size_t max_buffered_bytes;  // 4 MiB, for large requests and unread replies of all connections together.
    int64_t request_timeout_ms; // 30 s, from a request's first byte to its last.
    int64_t idle_timeout_ms;    // 5 minutes.
    km_http_server *sibling;    // Another thread's server, whose port and limits this one shares. NULL for none.
    // Optional. It shares the port and its limits, and gets the connections whose first byte it knows.
    const km_request_protocol *other_protocol;
} km_http_config;

KM_RESULT km_http_server_open(struct event_base *base, const km_http_config *config, const km_http_events *events,
                              km_http_server **out);
// Takes no new connections, and closes each of the others after its next reply.
void km_http_server_drain(km_http_server *server);
// Whether a request is being handled, or a reply is still being written.
bool km_http_server_is_answering(const km_http_server *server);
void km_http_server_free(km_http_server **server);

// Copies the body. The next request never arrives inside this call.
void km_http_respond(km_http_connection *connection, unsigned status, const char *content_type, km_span body);
// The same with these lines in the place of KM_HTTP_NO_STORE. Each ends with CRLF, and holds no text of the client's.
#define KM_HTTP_NO_STORE "Cache-Control: no-store\r\n"
#define KM_HTTP_NO_SNIFFING "X-Content-Type-Options: nosniff\r\n"
void km_http_respond_with(km_http_connection *connection, unsigned status, const char *content_type,
                          const char *headers, km_span body);
// As km_request_set_from_stranger, for a reply that needs no valid token and may be large. Call it before answering.
void km_http_set_from_stranger(km_http_connection *connection);
// Wipes the open request's body before it is answered.
void km_http_discard_body(km_http_connection *connection);
// A place for the caller's own state of this connection. It starts as NULL.
void **km_http_state(km_http_connection *connection);
const km_stream *km_http_stream(const km_http_connection *connection);
