// A server for nng's REQ sockets and for libkeymill, on the stream server and without the nng library. It turns bytes
// into frames and back, and bounds what connections hold. A server and its connections belong to its loop's thread.
//
// A connection is a stranger until it is trusted. Strangers have a smaller budget of their own, so they can never push
// out a client that has shown a token.
#pragma once

#include "common/net/nng/nng_wire.h"
#include "common/net/stream/stream_server.h"

typedef struct km_nng_server km_nng_server;
typedef struct km_nng_connection km_nng_connection;

typedef struct {
    km_buffer bytes;
    km_span backtrace, frame; // They lie in `bytes`.
} km_nng_request;

// None of them runs inside a km_nng function.
typedef struct {
    // Returns the connection's own state, which the other events get.
    void *(*opened)(void *context, km_nng_connection *connection);
    // It takes the request's bytes over.
    void (*received)(void *state, km_nng_request request);
    void (*closed)(void *state);
    void *context;
} km_nng_events;

typedef struct {
    const char *const *urls; // Ends with NULL. ipc://PATH, tcp://HOST:PORT on loopback, or tls+tcp://HOST:PORT.
    km_tls *tls;             // Borrowed, for tls+tcp URLs.
    unsigned max_connections;
    // For the unfinished frames and unread replies of trusted connections; one of them may leave half unread.
    size_t max_buffered_bytes;
    size_t max_stranger_bytes; // The same for all strangers.
    int64_t stall_timeout_ms;  // For the greeting or a frame to arrive, and for a peer that reads nothing.
    km_nng_server *sibling;    // Another thread's server, whose port and limits this one shares. NULL for none.
} km_nng_config;

KM_RESULT km_nng_server_open(km_loop *loop, const km_nng_config *config, const km_nng_events *events,
                             km_nng_server **out);
void km_nng_server_free(km_nng_server **server);

// Gives a buffer that ends in a reply frame with this backtrace. Append about `bytes` to it, before any other km_nng
// call. What is added while the loop handles the events that are ready leaves in as few frames as its size allows.
km_buffer *km_nng_reply(km_nng_connection *connection, km_span backtrace, size_t bytes);
// Sends now. What is added afterwards starts a new frame.
void km_nng_flush(km_nng_connection *connection);
// Sends what is left, and closes the connection.
void km_nng_finish(km_nng_connection *connection);
// The peer has shown who it is, so it is never dropped to make room for another connection.
void km_nng_trust(km_nng_connection *connection);
km_stream *km_nng_stream(const km_nng_connection *connection);
