// A socket to a coordinator, with or without TLS. Nothing here blocks or raises SIGPIPE. A failure's message is a
// reason that can follow "cannot connect to URL: ". The channel's lock must be held throughout, as host_process.h
// explains.
#pragma once

#include "common/net/nng/link_url.h"
#include "common/net/tls/tls.h"
#include "common/net/tls/tls_io.h"

// Start with KM_TRANSPORT_INIT. It must not move while it is open.
typedef struct {
    int fd;
    km_link_scheme scheme;
    SSL *ssl;
    km_tls_io tls_io;
    const char *server_name;

    bool readable;      // The owner sets it when the socket has something. Each time allows one read of the socket.
    bool write_blocked; // The socket has refused bytes. The owner clears it when there is room again.
    bool write_failed;  // What is written is dropped. What the peer said before it hung up can still be read.
    bool read_failed;
} km_transport;
#define KM_TRANSPORT_INIT \
    { .fd = -1 }

// Starts to connect to a numeric address. The socket becomes writable when that has ended, either way.
KM_RESULT km_transport_connect(km_transport *transport, const km_link_url *address);
// Call it then. `tls` is used if the address wants it, and `server_name` is borrowed until the transport is closed.
KM_RESULT km_transport_finish_connecting(km_transport *transport, km_tls *tls, const char *server_name);
// Takes the TLS handshake as far as it goes. Reading and writing must wait until it is done.
KM_RESULT km_transport_handshake(km_transport *transport, bool *done);

// Sets *got to 0 if nothing more has arrived. The end of the stream is a failure.
KM_RESULT km_transport_read(km_transport *transport, uint8_t *room, size_t room_bytes, size_t *got);
// Returns how many bytes it took. The next write must start with the rest.
size_t km_transport_write(km_transport *transport, km_span bytes);
// The failure for a peer that hung up, or never answered, without a reason.
KM_RESULT km_transport_no_answer(const km_transport *transport);

// Both send nothing, since another process may share the socket. The first is async-signal-safe.
void km_transport_close_socket(km_transport *transport);
void km_transport_close(km_transport *transport);
