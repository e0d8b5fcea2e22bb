// A key version that is ready for use: unwrapped, parsed, and with the OpenSSL contexts that it has needed so far.
// It belongs to one thread.
#pragma once

#include "common/crypto/aead.h"
#include "common/crypto/key_family.h"
#include "common/crypto/wrap.h"

enum { KM_NONCE_KEY_BYTES = 32 };

typedef struct {
    const km_key_type *type;
    uint32_t number;
    bool exportable, derived, in_hsm, convergent, public_only, is_object;
    // A serial number for the present value of working_key, unique in the process, by which km_ciphers finds a
    // context that has that key already. 0 unless this is a symmetric key in software that is ready to encrypt.
    uint64_t working_key_serial;
    uint8_t working_key[KM_AEAD_KEY_BYTES]; // The cipher's key, or the seed of a derived pair.
    uint8_t version_id[KM_ID_BYTES], key_id[KM_ID_BYTES];
    km_key_pair pair;    // For an asymmetric type.
    uint8_t context[64]; // What a derived key's working key was last made from, if that fits.
    size_t context_bytes;
    uint8_t nonce_key[KM_NONCE_KEY_BYTES]; // A convergent key's nonces are HMACs under this. It goes with working_key.
    km_buffer derivation_secret;           // What a derived pair is derived from: its seed and then its public key.
    km_material material;
    uint64_t backend_note[2]; // Zero at first. A backend may keep here what needs no freeing, such as a handle.
} km_unwrapped_key;

// Takes the material over, even on failure. Free *out in either case.
KM_RESULT km_unwrapped_key_prepare(const Pb__WrappedVersion *version, km_material *material, km_unwrapped_key *out);
void km_unwrapped_key_free(km_unwrapped_key *key);

// Refuses a version whose flags do not go with its type, its backend or each other.
KM_RESULT km_version_check_flags(const Pb__WrappedVersion *version, const km_key_type *type);
// The failure for a use of a public_only version that needs the private key. `verb` completes "so it cannot".
KM_RESULT km_unwrapped_key_refuse_public(const km_unwrapped_key *key, const char *verb);
// Makes `working_key` or `pair` that of this context. Call it if the key is derived or there is a context; it refuses
// one without the other.
KM_RESULT km_unwrapped_key_derive(km_unwrapped_key *key, km_span context);
// As the family's verify hook. An empty signature is not valid.
KM_RESULT km_unwrapped_key_verify(km_unwrapped_key *key, const km_signature_scheme *scheme, km_span input,
                                  km_span signature, bool *valid);
