// The key families that a PKCS#11 token can hold, and the token's operations on each. It refuses all others.
// The hooks run inside km_p11_run, and append to `out`.
#pragma once

#include "common/crypto/key_pair.h"
#include "worker/drivers/pkcs11/objects.h"

// A private or secret key in a token.
typedef struct {
    const km_key_type *type;
    CK_OBJECT_HANDLE handle;
    km_span id, label; // Only for `generate` and `describe`.
    km_key_pair *pair; // The public half, for a pair's `decrypt`.
} km_p11_key;

// What a token can do with one type of key.
typedef struct {
    unsigned can;   // KM_CAN_ bits.
    km_status lack; // Why it cannot do the rest, if that is known.
} km_p11_abilities;

// clang-format off
typedef struct {
    // From the mechanisms and key sizes that the token lists, and from trials. It fails if the token cannot be asked.
    KM_RESULT (*abilities)(km_p11_session *session, const km_key_type *type, km_p11_abilities *out);
    // Sets key->handle.
    KM_RESULT (*generate)(km_p11_session *session, km_p11_key *key);
    // Checks that the object is of the key's type. For a pair, appends its SubjectPublicKeyInfo DER.
    KM_RESULT (*describe)(km_p11_session *session, const km_p11_key *key, km_buffer *out);

    // These are as a backend's hooks of the same names, and are needed only where `abilities` says so.
    KM_RESULT (*sign)(km_p11_session *session, const km_p11_key *key, const km_signature_scheme *scheme,
                      km_span digest, km_buffer *out);
    KM_RESULT (*encrypt)(km_p11_session *session, CK_OBJECT_HANDLE key, km_span associated_data, km_span plaintext,
                         km_buffer *out);
    KM_RESULT (*decrypt)(km_p11_session *session, const km_p11_key *key, km_span associated_data,
                         km_span ciphertext, km_buffer *out);
} km_p11_family;
// clang-format on

// KM_UNSUPPORTED for a type whose family is not listed.
KM_RESULT km_p11_family_find(const km_key_type *type, const km_p11_family **out);
