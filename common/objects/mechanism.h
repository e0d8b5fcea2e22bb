// keymill.v1's Mechanism: how an operation uses an object, or an RSA key. It is read and written without copies. The
// coordinator authorizes, and the worker acts, on what km_mechanism_resolve makes of the same request.
#pragma once

#include "common/crypto/signature.h"
#include "common/objects/fault.h"
#include "common/protocol/feature.h"

enum {
    KM_MECHANISM_NUMBERS = 10,
    KM_MAX_OAEP_LABEL_BYTES = 1024,
    KM_MIN_GCM_TAG_BYTES = 12,
    KM_MIN_GCM_NONCE_BYTES = 8,
    KM_MAX_GCM_NONCE_BYTES = 64,
    KM_AES_BLOCK_BYTES = 16,
};

// The numbers are keymill.v1's, and 0 is the default.
typedef struct {
    union {
        struct {
            uint32_t algorithm, mode, padding, hash, mgf1_hash, salt, salt_bytes, tag_bytes, nonce_bytes, nonce_source;
        };
        uint32_t numbers[KM_MECHANISM_NUMBERS]; // The message's fields, from 1 on.
    };
    km_span label; // Borrowed.
} km_mechanism;

// Empty if no field is set.
km_span km_mechanism_encode_in(const km_mechanism *mechanism, km_arena *arena);

// A mechanism that fits its key and its request, with the defaults filled in.
typedef struct {
    // For AES. Otherwise they are 0.
    bool cbc, padded;
    bool draws_nonce, takes_nonce; // An encryption has one of them: Keymill chooses the nonce, or the caller does.
    size_t nonce_bytes, tag_bytes;

    km_signature_scheme scheme; // For a signature. OAEP uses its two hashes, and an HMAC the first.
    km_span label;
} km_resolved_mechanism;

// Reads the mechanism of an operation on objects, and refuses all that can be refused without the key's bytes. The
// type must have the operation's key_use. *fault is set only on failure.
KM_RESULT km_mechanism_resolve(const km_key_type *type, const km_operation *operation, const km_data_request *request,
                               km_resolved_mechanism *out, km_object_fault *fault);
// The same for the mechanism of Encrypt and Decrypt, which holds only the parameters of OAEP. Any type may be given.
KM_RESULT km_mechanism_resolve_oaep(const km_key_type *type, const km_operation *operation,
                                    const km_data_request *request, km_resolved_mechanism *out);

// Such a feature takes the place of the version's.
static inline km_feature km_feature_of_mechanism(const km_resolved_mechanism *mechanism) {
    return mechanism->takes_nonce && !mechanism->cbc ? KM_FEATURE_CALLER_NONCE : KM_NO_FEATURE;
}
