// Serves protocols in which a connection has one request open at a time, with bounds on time and memory. A protocol
// says where a request ends, and writes the replies. A server and its connections belong to its loop's thread.
#pragma once

#include "common/net/stream/stream_server.h"

typedef struct km_request_server km_request_server;
typedef struct km_request_connection km_request_connection;

typedef struct {
    // Whether a connection that begins with this byte speaks the protocol. The last protocol is not asked.
    bool (*begins_with)(uint8_t first_byte);
    // The first byte has come. Returns the connection's own state, which the other hooks get.
    void *(*opened)(void *context, km_request_connection *connection);
    // Takes bytes from *in, and stops with true at the end of a request. It may refuse with km_request_finish.
    bool (*read)(void *state, km_span *in);
    // Follows at once, so what `read` has borrowed is still there. Call km_request_answered, now or later.
    void (*handle)(void *state);
    // The memory that the open request has taken.
    size_t (*held_bytes)(const void *state);
    // The server holds too much. Write a refusal, free the request, and call km_request_finish.
    void (*evict)(void *state);
    // The last event. It never runs inside a km_request function.
    void (*closed)(void *state);
    void *context;
} km_request_protocol;

enum { KM_MAX_REQUEST_PROTOCOLS = 2 };

typedef struct {
    km_stream_config stream;
    km_request_protocol protocols[KM_MAX_REQUEST_PROTOCOLS];
    size_t protocol_count;
    // For large requests and unread replies of all connections together. Replies to strangers get a further eighth.
    size_t max_buffered_bytes;
    int64_t request_timeout_ms; // From a request's first byte to its last.
    int64_t idle_timeout_ms;
    km_request_server *sibling; // Another thread's server, whose port and limits this one shares. NULL for none.
} km_request_config;

KM_RESULT km_request_server_open(struct event_base *base, const km_request_config *config, km_request_server **out);
// Takes no new connections, and closes each of the others after its next reply.
void km_request_server_drain(km_request_server *server);
// Whether a request is being handled, or a reply is still being written.
bool km_request_server_is_answering(const km_request_server *server);
void km_request_server_free(km_request_server **server);

km_stream *km_request_stream(const km_request_connection *connection);
// Whether the connection will be closed after its next reply, whatever km_request_answered is told.
bool km_request_is_last(const km_request_connection *connection);
// Says that anyone could have sent the open request. A few bytes can ask for a large reply, so such replies have a
// limit of their own while they are unread, and make room only among themselves.
void km_request_set_from_stranger(km_request_connection *connection);
// The reply is in the stream's output, and the request has been freed. The next one never arrives inside this call.
void km_request_answered(km_request_connection *connection, bool keep_open);
// Reads no more, and closes once the output is written.
void km_request_finish(km_request_connection *connection);
