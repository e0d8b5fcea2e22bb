// What a listener's peer may cost while it is pending, which is from its first byte until it is admitted.
// The TLS engine applies these limits to TCP connections, and the coordinator's gate to Unix sockets.
#pragma once

#include "common/net/nng/nng_wire.h"

enum { KM_MAX_PENDING_BYTES = 64 << 10, KM_MAX_PENDING_MESSAGES = 128 };

typedef enum {
    KM_PENDING_OK,
    KM_PENDING_BAD_PREFIX,
    KM_PENDING_TOO_MANY_BYTES,
    KM_PENDING_TOO_MANY_MESSAGES,
    KM_PENDING_TOO_SLOW,
    KM_PENDING_NO_ROOM,
    KM_PENDING_NO_CPU_TIME,
    KM_PENDING_VERDICTS,
} km_pending_verdict;

// Follows what a peer sends. nng allocates a message as soon as it knows the length, so a message counts in full from
// its prefix on, and the reader must keep a refused prefix from nng. Start with {0}, and set the first field.
typedef struct {
    bool on_unix_socket;
    uint8_t prefix[KM_NNG_MAX_PREFIX_BYTES];
    size_t prefix_len;
    size_t seen_bytes;
    size_t announced_bytes; // Of all messages so far, with their prefixes.
    unsigned messages;
} km_pending_meter;

// Takes the stream's next bytes, starting with the greeting. After a refusal it must not be called again.
km_pending_verdict km_pending_meter_add(km_pending_meter *meter, km_span bytes);

// Logs why a connection was ended, at most once in ten seconds for each verdict. Any thread may call it.
void km_pending_report(const char *address, km_pending_verdict verdict);
