// What the three parts of the gRPC server share: grpc_server.c has the limits over all connections, grpc_connection.c
// the HTTP/2 session, and grpc_call.c one call's messages.
//
// nghttp2's callbacks and the handlers only change state and wake a call. The work happens in km_grpc_call_step, which
// runs outside both, so a call that is reset in the read that brought it never reaches its handler.
#pragma once

#include <nghttp2/nghttp2.h>

#include "common/net/grpc/grpc_server.h"
#include "common/net/loop/budget.h"

typedef struct km_grpc_connection km_grpc_connection;

// A call's links in one of utlist's lists. prev is NULL when it is not in it.
typedef struct {
    km_grpc_call *prev, *next;
} km_grpc_list_node;

struct km_grpc_server {
    struct event_base *base;
    km_grpc_config config;
    km_stream_server *streams;
    km_grpc_connection *connections;
    km_grpc_call *evictable; // Calls that are not kept, oldest first.
    km_grpc_call *holders;   // Calls with charged bytes, by how long they have made no progress.
    km_budget calls, buffered;
    bool draining;
};

typedef enum { KM_GRPC_OPEN, KM_GRPC_GOAWAY_ANNOUNCED, KM_GRPC_GOAWAY_SENT, KM_GRPC_CLOSING } km_grpc_phase;

struct km_grpc_connection {
    km_grpc_connection *prev, *next;
    km_grpc_server *server;
    km_stream *stream;
    nghttp2_session *session; // NULL until the first bytes come, so that a silent connection costs little.
    struct event *service, *timer;
    km_grpc_call *calls, *woken;
    void *state;
    km_grpc_phase phase;
    int64_t timer_us;           // When the timer fires, or 0.
    int64_t active_us;          // When its last call ended, or its phase began.
    int64_t certificate_end_us; // INT64_MAX without a certificate, and until the first bytes come.
    size_t reserved_bytes;      // Of the large messages that are arriving.
    unsigned kept_calls, invalid_frames;
    bool settings_received;
};

// A call is freed once it is detached and its handler, if that was started, has finished it. Either may come first.
struct km_grpc_call {
    km_grpc_connection *connection; // NULL once the call is detached from its HTTP/2 stream.
    km_grpc_list_node in_connection, in_woken, in_evictable, in_holders;
    int32_t stream_id;
    const km_grpc_handler *handler;
    void *state;

    char path[128];
    km_secret metadata[KM_GRPC_MAX_METADATA_NAMES];
    size_t header_bytes;
    bool is_post, is_grpc;

    km_buffer input, output;
    size_t input_offset, output_offset; // Of what was not yet popped, or sent.
    size_t uncredited_bytes;            // Received, and not yet given back as window.
    size_t reserved_bytes, held_bytes, charged_bytes;
    int64_t deadline_us, input_due_us, output_due_us; // 0 is never.

    bool headers_ended, input_ended, awaits_reservation;
    bool started, finished, responded;
    km_status status;         // Before the call starts, why it will be refused.
    const char *trailer_name; // NULL for none.
    km_buffer trailer;
};

// ---- grpc_server.c

// Ends calls until the server is within its limits.
void km_grpc_server_make_room(km_grpc_server *server);
KM_RESULT km_grpc_server_too_many_calls(void);

// ---- grpc_connection.c

km_stream_events km_grpc_connection_events(km_grpc_server *server);
// Steps the woken calls and writes, now or once the loop has handled what is ready.
void km_grpc_connection_service(km_grpc_connection *connection);
void km_grpc_connection_service_soon(km_grpc_connection *connection);
// Makes the timer fire no later than that.
void km_grpc_connection_watch(km_grpc_connection *connection, int64_t due_us);
// Each call takes one of GOAWAY's two steps: the notice, and then the last stream that will be served.
void km_grpc_connection_go_away(km_grpc_connection *connection);
// The response's headers, after which nghttp2 asks for the call's output.
void km_grpc_connection_respond(km_grpc_call *call);
void km_grpc_connection_put_status(km_grpc_call *call, const km_status *status);

// ---- grpc_call.c

km_grpc_call *km_grpc_call_open(km_grpc_connection *connection, int32_t stream_id);
void km_grpc_call_take_header(km_grpc_call *call, km_span name, km_span value);
void km_grpc_call_take_data(km_grpc_call *call, km_span bytes);
// Moves that much of the backlog to `out`.
void km_grpc_call_give_output(km_grpc_call *call, size_t len, km_buffer *out);
// These four may free the call.
void km_grpc_call_step(km_grpc_call *call);
void km_grpc_call_check_time(km_grpc_call *call, int64_t now_us);
// Tells the client why, then detaches.
void km_grpc_call_abandon(km_grpc_call *call, km_status why);
// Separates the call from its stream, and cancels its handler if that is still running.
void km_grpc_call_detach(km_grpc_call *call);
