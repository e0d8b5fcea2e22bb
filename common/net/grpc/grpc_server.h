// A gRPC server on nghttp2. Messages pass through it as bytes. A server and its calls belong to its loop's
// thread, and no handler runs inside a km_grpc_call function.
#pragma once

#include "common/net/stream/stream_server.h"

typedef struct km_grpc_server km_grpc_server;
typedef struct km_grpc_call km_grpc_call;

enum {
    KM_GRPC_MAX_CALLS = 16384,          // In all; at the limit, the oldest call that is not kept makes room.
    KM_GRPC_MAX_CONNECTION_CALLS = 256, // Clients queue the rest.
    KM_GRPC_MAX_HEADER_BYTES = 16 << 10,
    KM_GRPC_MAX_METADATA_BYTES = 1024, // One value that the handlers asked for.
    KM_GRPC_MAX_METADATA_NAMES = 4,
    KM_GRPC_IDLE_TIMEOUT_MS = 5 * 60 * 1000, // Then a connection without calls is sent GOAWAY.
};

// The spans last until the handler finishes the call; the rest only while `started` runs.
typedef struct {
    void *context; // The server's.
    km_span path;
    km_span message;                              // Unless the handler streams its requests.
    km_span metadata[KM_GRPC_MAX_METADATA_NAMES]; // In the order of the configuration's names.
    const char *address, *identity;               // As km_stream gives them. An expired certificate has no identity.
    void **connection_state;                      // The handlers' own. It starts as NULL.
} km_grpc_request;

// A handler that was started must finish its call exactly once, even if it is cancelled.
typedef struct {
    size_t max_message_bytes;
    // It starts with the headers and pulls its messages. Otherwise it starts with the call's one message.
    bool streams_requests;
    void (*started)(km_grpc_call *call, const km_grpc_request *request);
    // Optional. Requests arrived or ended, the output was sent, the server began to drain, or the call was woken.
    void (*progressed)(void *state);
    // Optional. The client left, its deadline passed, or the server needed the room. Nothing more is sent or received.
    void (*cancelled)(void *state);
} km_grpc_handler;

typedef struct {
    km_stream_config stream;   // Its write_timeout_ms is also the time in which a message must arrive or move on.
    size_t max_buffered_bytes; // Over all calls; beyond it, those that have held theirs longest are ended.
    const km_grpc_handler *(*route)(km_span path);     // NULL if there is no such method.
    const char *metadata[KM_GRPC_MAX_METADATA_NAMES];  // The lower-case names that handlers want.
    const char *reserved_prefix;                       // Optional. Other names that start with it are refused.
    void (*connection_closed)(void *connection_state); // Optional.
    void *context;
    km_grpc_server *sibling; // Another thread's server, whose port and limits this one shares. NULL for none.
} km_grpc_config;

KM_RESULT km_grpc_server_open(struct event_base *base, const km_grpc_config *config, km_grpc_server **out);
// Stops accepting and sends GOAWAY. Calls in flight go on.
void km_grpc_server_drain(km_grpc_server *server);
// Whether a call that is kept has yet to send its status.
bool km_grpc_server_is_answering(const km_grpc_server *server);
// Writes what the sockets take at once, then cancels every call. Handlers may still finish theirs afterwards.
void km_grpc_server_free(km_grpc_server **server);

// What `progressed` and `cancelled` get.
void km_grpc_call_set_state(km_grpc_call *call, void *state);
// Queues a copy of the message.
void km_grpc_call_send(km_grpc_call *call, km_span message);
// One trailer to send with the status. The name is borrowed for good. The text is percent-encoded, as a status's is.
void km_grpc_call_set_trailer(km_grpc_call *call, const char *name, const char *text);
// The status follows the queued messages. The handler hears no more of the call, and must not use it again.
void km_grpc_call_finish(km_grpc_call *call, const km_status *status);
// Finishes, and on success sends the message first.
void km_grpc_call_answer(km_grpc_call *call, const km_status *status, km_span message);

// The oldest request, borrowed until the handler returns or pops it. The client gets no window while one waits.
bool km_grpc_call_peek(const km_grpc_call *call, km_span *message);
void km_grpc_call_pop(km_grpc_call *call);
// The client has ended its side, and every request was popped.
bool km_grpc_call_requests_ended(const km_grpc_call *call);
// Bytes that were queued but not sent. A handler that streams waits while there are many.
size_t km_grpc_call_backlog(const km_grpc_call *call);
bool km_grpc_call_draining(const km_grpc_call *call);
// Whether the client's certificate has expired since the handshake.
bool km_grpc_call_certificate_has_expired(const km_grpc_call *call);
// Milliseconds to the client's deadline, at least 1. 0 if it has none.
uint32_t km_grpc_call_timeout_ms(const km_grpc_call *call);
// Runs `progressed` once the loop has handled what is ready now.
void km_grpc_call_wake(km_grpc_call *call);
// From now on neither the call nor its connection is evicted at the limit on calls or on connections.
void km_grpc_call_keep(km_grpc_call *call);
// Counts what the handler holds for the call towards max_buffered_bytes.
void km_grpc_call_set_held_bytes(km_grpc_call *call, size_t bytes);
