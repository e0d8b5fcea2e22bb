// The bytes of nng's REQ/REP protocol on a TCP, TLS or Unix stream. The client port and libkeymill speak it without
// the nng library.
//
// Each side first sends a greeting that names its role. A message is then a prefix with its length, a backtrace, and a
// frame. The backtrace is a list of 32-bit ids that ends with the request's, and a reply repeats it.
#pragma once

#include "common/base/buffer.h"

typedef enum { KM_NNG_REQUESTER = 0x30, KM_NNG_REPLIER = 0x31 } km_nng_role;

enum {
    KM_NNG_GREETING_BYTES = 8,
    KM_NNG_MAX_PREFIX_BYTES = 9,
    KM_NNG_MAX_BACKTRACE_BYTES = 8 * 4, // nng's own default allows eight hops.
};

// The backtrace of a requester that does not tell its requests apart.
#define KM_NNG_FIXED_BACKTRACE ((km_span){(const uint8_t *)"\x80\0\0\1", 4})

void km_nng_put_greeting(km_buffer *out, km_nng_role own);
// `greeting` has KM_NNG_GREETING_BYTES.
KM_RESULT km_nng_check_greeting(km_span greeting, km_nng_role expected);

// On a Unix socket, a prefix has one more byte.
static inline size_t km_nng_prefix_bytes(bool on_unix_socket) {
    return on_unix_socket ? KM_NNG_MAX_PREFIX_BYTES : KM_NNG_MAX_PREFIX_BYTES - 1;
}

// Appends all of a message that comes before its frame.
void km_nng_put_head(km_buffer *out, bool on_unix_socket, km_span backtrace, size_t frame_bytes);
// Corrects the length in the head at this offset, so that its message reaches to the end of the buffer.
void km_nng_set_length(km_buffer *out, size_t head_offset, bool on_unix_socket);
// Reads a whole prefix, and gives the length of the backtrace and frame that follow. It refuses a length that no frame
// within KM_MAX_FRAME_BYTES could have.
KM_RESULT km_nng_read_prefix(km_span prefix, bool on_unix_socket, size_t *message_bytes);
KM_RESULT km_nng_split_message(km_span message, km_span *backtrace, km_span *frame);
