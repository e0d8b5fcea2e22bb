// One connection to a coordinator, in nng's wire protocol: dialling, the greetings, and frames in both directions.
// It keeps its socket in an epoll set, with itself as the event's pointer. The channel's lock guards it.
#pragma once

#include "client/lib/reply_stream.h"
#include "client/lib/transport.h"

// What all of a channel's connections share.
typedef struct {
    int epoll_fd;
    km_tls *tls; // NULL if no address needs it.
} km_connection_settings;

typedef enum {
    KM_CONNECTION_CLOSED,
    KM_CONNECTION_DIALLING,
    KM_CONNECTION_IN_HANDSHAKE,
    KM_CONNECTION_OPEN, // Frames may be sent once the coordinator's greeting has come too.
} km_connection_phase;

// Set the first two fields, and `transport` to KM_TRANSPORT_INIT.
typedef struct {
    const km_connection_settings *settings;
    const char *server_name;

    km_connection_phase phase;
    km_transport transport;
    uint32_t watched_events;
    km_reply_stream input;
    km_buffer output;
    size_t written;     // Of the output.
    size_t frame_start; // Where the message of the frame that is being built starts in the output.
} km_connection;

// After any failure of these two, the connection must be closed. Their messages are as in transport.h.
KM_RESULT km_connection_dial(km_connection *connection, const char *numeric_url);
// Acts on epoll's events, and reads what has arrived into `input`. That may hold frames even if this fails.
KM_RESULT km_connection_serve(km_connection *connection, uint32_t events);

static inline bool km_connection_is_ready(const km_connection *connection) {
    return connection->input.greeted;
}

static inline size_t km_connection_unwritten_bytes(const km_connection *connection) {
    return connection->output.len - connection->written;
}

// Starts a frame with room for that many bytes. Append it to `output`, and then send it. False without memory.
bool km_connection_begin_frame(km_connection *connection, size_t room_bytes);
// Writes what the socket takes now, and the rest later. A failure shows in km_connection_serve. Returns the frame's
// size.
size_t km_connection_send_frame(km_connection *connection);

void km_connection_close(km_connection *connection);
