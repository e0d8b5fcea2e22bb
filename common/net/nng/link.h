// Whole messages over nng. A listener (raw REP) has many peers; a dialer (raw REQ) has one. Either side may send at any
// time, from any thread. URLs are ipc://PATH, tcp://HOST:PORT (loopback only) and tls+tcp://HOST:PORT.
//
// Events run on nng's threads, one at a time for each listener or dialer, and in order: joined, received..., left.
// They may send, but must not wait for another event: coordinators and workers run all of nng's work on one thread, and
// what an event sends leaves when it returns. nng drops messages past 64 that wait for one peer, so protocols on top
// keep a window.
#pragma once

#include "common/base/span.h"
#include "common/net/tls/certificate.h"
#include "common/net/tls/tls.h"

// A received message, of at most KM_MAX_FRAME_BYTES.
typedef struct km_message km_message;
km_span km_message_span(const km_message *message);
// Wipes it too.
void km_message_free(km_message **message);

#define KM_LOCAL_PEER_ADDRESS "local"

typedef struct {
    uint32_t id;                           // Never 0.
    char address[64];                      // "127.0.0.1:4711", or KM_LOCAL_PEER_ADDRESS on a Unix socket.
    uint32_t pid;                          // On a Unix socket.
    char fingerprint[KM_FINGERPRINT_SIZE]; // Of its verified certificate. Empty without one.
} km_peer;

typedef struct {
    void (*joined)(void *context, const km_peer *peer);
    // Takes the message over. No other is received until it returns.
    void (*received)(void *context, uint32_t peer, km_message *message);
    void (*left)(void *context, uint32_t peer);
    void *context;
} km_link_events;

typedef struct {
    const char *const *urls; // Ends with NULL. A Unix socket is made owner-only, and replaces a dead one.
    km_tls *tls;             // Borrowed, for tls+tcp URLs.
} km_listener_config;

typedef struct km_listener km_listener;
KM_RESULT km_listener_open(const km_listener_config *config, const km_link_events *events, km_listener **out);
// Sends the parts as one message. It copies them and never blocks. A peer that cannot take it is dropped.
void km_listener_send(km_listener *listener, uint32_t peer, const km_span *parts, size_t part_count);
// Until this is called, a peer on TLS is held to the limits of pending_limits.h.
void km_listener_admit(km_listener *listener, uint32_t peer);
// Hangs up, after a moment for what was sent to leave. Nothing more is received, and `left` follows.
void km_listener_drop(km_listener *listener, uint32_t peer);
// No event runs after it returns.
void km_listener_free(km_listener **listener);

// Keeps one connection to one address, and dials again whenever it ends.
typedef struct km_dialer km_dialer;
// Sends as km_listener_send does, to the connection that `joined` named. It is dropped if that one has ended.
void km_dialer_send(km_dialer *dialer, uint32_t peer, const km_span *parts, size_t part_count);
// Hangs up and dials again.
void km_dialer_drop(km_dialer *dialer, uint32_t peer);

// A dialer for each address behind some URLs. Names are resolved again every few seconds, on a thread of the set's own.
typedef struct km_dialers km_dialers;
typedef struct {
    const char *const *urls; // Ends with NULL.
    km_tls *tls;             // Borrowed, for tls+tcp URLs.
    const char *server_name; // What certificates must say. NULL is each URL's host.
    // Gives the events for a new address, before it is dialled. It may run before km_dialers_open returns.
    km_link_events (*added)(void *context, km_dialer *dialer, const char *url);
    // The address has gone, or the set is closing. No event runs, and the dialer must not be used, after it returns.
    void (*removed)(void *context, void *events_context);
    void *context;
} km_dialers_config;

KM_RESULT km_dialers_open(const km_dialers_config *config, km_dialers **out);
// Why an address has no connection, with its URL. KM_OK if all are connected.
KM_RESULT km_dialers_last_failure(km_dialers *dialers);
void km_dialers_free(km_dialers **dialers);
