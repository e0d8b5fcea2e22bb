// What a row of operations.def says of an operation on data. The pipeline, the request decoder and the worker read
// these fields, and never ask which operation they have.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/kmip/names.h"

// A field has the same number in every request of crypto.proto.
typedef enum {
    KM_REQUEST_KEY = 1,
    KM_REQUEST_INPUT,
    KM_REQUEST_ASSOCIATED_DATA,
    KM_REQUEST_CONTEXT,
    KM_REQUEST_KEY_VERSION,
    KM_REQUEST_SIGNATURE,
    KM_REQUEST_HASH,
    KM_REQUEST_PADDING,
    KM_REQUEST_PREHASHED,
    KM_REQUEST_SALT,
    KM_REQUEST_SALT_BYTES,
    KM_REQUEST_ENCODING,
    KM_REQUEST_SIZE_BYTES,
    KM_REQUEST_WRAPPED_ONLY,
    KM_REQUEST_NONCE,
    KM_REQUEST_MECHANISM,
    KM_REQUEST_SIGNATURE_CONTEXT,
    KM_REQUEST_EXTERNAL_MU,
    KM_REQUEST_RAW,
    KM_REQUEST_FIELD_LIMIT
} km_request_field;

// The bit of a field in a set of fields.
#define KM_FIELD(name) (1U << KM_REQUEST_##name)
// A bit of an object's CryptographicUsageMask.
#define KM_MASK(name) KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_##name

// What an operation costs when its key is asymmetric. With any other key it costs as much as a symmetric operation.
typedef enum { KM_PAIR_UNUSED, KM_PAIR_PUBLIC, KM_PAIR_PRIVATE } km_pair_cost;

typedef enum {
    KM_RESPONSE_SMALL,      // A digest, a signature, a data key or a verdict.
    KM_RESPONSE_LIKE_INPUT, // About as large as the input.
    KM_RESPONSE_AS_ASKED,   // As large as the request's size_bytes, so it may be far larger than the request.
} km_response_size;

typedef struct {
    uint32_t fields; // The KM_FIELD bits of its request. With CONTEXT, it uses the key derived for that context.

    unsigned key_use;       // The KM_USE_ bit that the key's type must have. 0 if it takes no key.
    uint32_t usage_mask;    // The KM_MASK bits that the key must have, if it is an object.
    const char *verb;       // Completes "the key is of type T, which cannot ...".
    const char *capability; // The OPERATION of a worker's "TYPE:OPERATION". Every new row needs one.
    bool software_only;     // It needs the key's bytes, which an HSM does not give out.
    bool on_objects;        // See km_operation_is_on_objects.

    // It consumes the key version that is named in an envelope: a ciphertext, signature or HMAC. A request without
    // an envelope consumes the version that it names, or else the primary one.
    struct {
        km_request_field field; // KM_REQUEST_INPUT, _SIGNATURE or _KEY_VERSION. 0 if it consumes no version.
        const char *name;       // What error messages call the envelope.
    } consumes;
    bool produces;     // It encrypts or signs with the primary version, or with one that the caller chooses.
    bool counts_nonce; // It uses up one nonce of the version that it produces with, if the key's type has nonces.

    // These two only size frames and queues.
    km_pair_cost pair_cost;
    km_response_size response_size;
} km_operation;

// Such an operation takes only objects, and a mechanism. It has no envelopes, since an object has one version.
static inline bool km_operation_is_on_objects(const km_operation *operation) {
    return operation->on_objects;
}

// A job's operation is a link.proto Task below this number, and the id of a method from it on.
enum { KM_FIRST_METHOD_ID = 16 };

// The row of an operation on data, or of a worker task that needs a capability. Otherwise NULL.
const km_operation *km_job_row(uint32_t operation);
// What a worker must announce, as "TYPE:" and this name, to get a job with this operation or worker task on a key of
// that type. NULL if the job needs no capability, or if the id is unknown.
const char *km_job_capability(uint32_t operation);
