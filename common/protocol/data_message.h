// The requests and responses of keymill.v1's operations on data (crypto.proto), read and written without copies.
// The coordinator authorizes, and the worker acts, on what this one decoder reads from the same bytes.
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "common/protocol/method.h"

// The spans borrow from the encoded request.
typedef struct {
    km_span key;
    km_span input; // The plaintext, ciphertext or message.
    km_span associated_data;
    km_span context;
    km_span signature; // Or the HMAC or GCM tag to verify.
    km_span signature_context;
    km_span nonce;
    km_span mechanism; // Still encoded. mechanism.h reads it.
    uint32_t key_version;
    uint32_t hash;    // Pb__HashAlgorithm
    uint32_t padding; // Pb__Padding
    uint32_t salt;    // Pb__Salt
    uint32_t salt_bytes;
    uint32_t encoding; // Pb__SignatureEncoding
    uint32_t size_bytes;
    bool prehashed;
    bool wrapped_only;
    bool external_mu;
    bool raw; // The input has no envelope.
} km_data_request;

typedef struct {
    km_span output; // The ciphertext, plaintext, signature, HMAC, digest or random bytes.
    km_span extra;  // A data key or encapsulated secret, a derived public key, or the nonce drawn for an object.
    km_span tag;
    uint32_t key_version;
    bool valid;
} km_data_response;

enum {
    KM_RESPONSE_OUTPUT = 1,
    KM_RESPONSE_KEY_VERSION = 2,
    KM_RESPONSE_EXTRA = 3,
    KM_RESPONSE_VALID = 4,
    KM_RESPONSE_TAG = 5
};

// Whether the version that the request consumes is named in an envelope.
static inline bool km_data_request_has_envelope(const km_operation *operation, const km_data_request *request) {
    return operation->consumes.field && operation->consumes.field != KM_REQUEST_KEY_VERSION && !request->raw &&
           !km_operation_is_on_objects(operation);
}

// Refuses fields that the method does not have, unknown enum values, and sizes over the limits.
KM_RESULT km_data_request_decode(km_method_id id, km_span bytes, km_data_request *out);
// The bytes of all its spans together, or SIZE_MAX if that overflows.
size_t km_data_request_payload_bytes(const km_data_request *request);
// Appends the fields that are set.
void km_data_request_encode(const km_data_request *request, km_buffer *out);
km_span km_data_request_encode_in(const km_data_request *request, km_arena *arena);

KM_RESULT km_data_response_decode(km_span bytes, km_data_response *out);
