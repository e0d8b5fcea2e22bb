// The three types that cross libkeymill's interface: a status, borrowed bytes and owned bytes.
#ifndef KEYMILL_TYPES_H
#define KEYMILL_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KM_PUBLIC __attribute__((visibility("default")))

// gRPC's status codes. KM_BUSY, KM_ABORTED and KM_UNAVAILABLE are worth a retry.
typedef enum {
    KM_OK = 0,
    KM_CANCELLED = 1,
    KM_UNKNOWN = 2,
    KM_INVALID = 3,
    KM_DEADLINE = 4,
    KM_NOT_FOUND = 5,
    KM_EXISTS = 6,
    KM_DENIED = 7,
    KM_BUSY = 8,
    KM_PRECONDITION = 9,
    KM_ABORTED = 10,
    KM_OUT_OF_RANGE = 11,
    KM_UNSUPPORTED = 12,
    KM_INTERNAL = 13,
    KM_UNAVAILABLE = 14,
    KM_DATA_LOSS = 15,
    KM_UNAUTHENTICATED = 16,
} km_code;

// It holds its own message, so it can cross threads and needs no freeing.
typedef struct {
    km_code code;
    char message[252]; // For the user. Never holds a key, a token or plaintext.
} km_status;

#define KM_RESULT __attribute__((warn_unused_result)) km_status

// Borrowed bytes.
typedef struct {
    const uint8_t *data;
    size_t len;
} km_span;

// Owned bytes, wiped when freed.
typedef struct {
    uint8_t *data;
    size_t len;
} km_secret;

// Wipes and frees the bytes, and clears *secret.
KM_PUBLIC void km_secret_free(km_secret *secret);

// gRPC's name for a code, such as "NOT_FOUND".
KM_PUBLIC const char *km_code_name(km_code code);

#ifdef __cplusplus
}
#endif

#endif
