// Accepts TCP, TLS or Unix connections on a libevent loop and moves their bytes. HTTP, gRPC and the client port stand
// on it. A server and its streams belong to its loop's thread. Several threads serve one port with a server each.
#pragma once

#include <event2/event.h>

#include "common/base/buffer.h"
#include "common/net/loop/loop.h"
#include "common/net/tls/tls.h"

typedef struct km_stream_server km_stream_server;
typedef struct km_stream km_stream;

enum {
    // Connections that a full port may hold beyond its limit, while other threads close those that they replace.
    KM_STREAM_REPLACING_CONNECTIONS = 4,
    KM_STREAM_SURPLUS_CONNECTIONS = 4,
};

typedef struct {
    // Returns the connection's own state, which the other events get.
    void *(*opened)(void *context, km_stream *stream);
    // The bytes are borrowed, and wiped afterwards.
    void (*received)(void *state, km_span bytes);
    // Optional. The output is about to be written, so whatever is being built in it must now be completed.
    void (*flushing)(void *state);
    // Output that km_stream_flush had to leave has been written. It never runs inside a km_stream function.
    void (*drained)(void *state);
    // The last event, whichever side ended it. It never runs inside a km_stream function.
    void (*closed)(void *state);
    void *context;
} km_stream_events;

typedef struct {
    const char *address;      // "HOST:PORT", or "unix:PATH", which is made owner-only and replaces a dead socket.
    km_tls *tls;              // Borrowed. Without it only loopback is allowed...
    bool holds_no_secrets;    // ...unless this is a health or metrics port.
    unsigned max_connections; // At the limit, the connection that has been idle longest makes room.
    int64_t write_timeout_ms; // A peer that takes no output for this long is dropped.
    // It can then answer a probe even when the process has no other descriptor left.
    bool keeps_spare_descriptor;
    // A connection makes room only once it has been idle this long. New ones wait in the listen queue until then.
    int64_t replace_after_ms;
    // If none is idle, a few more connections are taken as surplus and not closed, so that they can be told why.
    bool takes_surplus;
    // Nothing more is read from a peer once its certificate has expired, and its connection is closed.
    bool ends_with_certificate;
    km_loop *loop; // The one that `base` belongs to. It may be NULL if no other thread serves the port.
} km_stream_config;

// With a `sibling`, it serves that server's port and shares its limit, and the address is not used. Open and free
// siblings only while none of their loops is running. Without an address, it waits for km_stream_server_listen.
KM_RESULT km_stream_server_open(struct event_base *base, const km_stream_config *config, const km_stream_events *events,
                                km_stream_server *sibling, km_stream_server **out);
// Gives the port one more address, as in the configuration. It does nothing on a server that joined a sibling.
KM_RESULT km_stream_server_listen(km_stream_server *server, const char *address, km_tls *tls);
// Closes the port's listening sockets. It too does nothing on a server that joined a sibling.
void km_stream_server_stop_accepting(km_stream_server *server);
// Whether any connection has output that its socket has not taken yet.
bool km_stream_server_has_output(const km_stream_server *server);
// Closes every connection.
void km_stream_server_free(km_stream_server **server);

// Append to it, then flush.
km_buffer *km_stream_output(km_stream *stream);
// Writes what the socket takes now, and the rest when it can. The output is empty if it took all.
void km_stream_flush(km_stream *stream);
// Flushes on the loop's next turn, and then reports `drained` even if nothing had to wait.
void km_stream_wake(km_stream *stream);
void km_stream_pause_reading(km_stream *stream, bool paused);
// Drops the connection at this km_now_us time; 0 is never.
void km_stream_set_deadline(km_stream *stream, int64_t deadline_us);
// An idle connection may be dropped to make room. A new one is idle. Each call with `idle` starts its time anew.
void km_stream_set_idle(km_stream *stream, bool idle);
// Closes once the output is written.
void km_stream_finish(km_stream *stream);
// Closes without writing more.
void km_stream_abort(km_stream *stream);
bool km_stream_is_surplus(const km_stream *stream);
bool km_stream_is_on_unix_socket(const km_stream *stream);
const char *km_stream_address(const km_stream *stream);
// As km_tls_peer_identity gives it.
const char *km_stream_identity(const km_stream *stream);
// The peer's verified certificate, once bytes have been received. NULL without one.
const X509 *km_stream_certificate(const km_stream *stream);
