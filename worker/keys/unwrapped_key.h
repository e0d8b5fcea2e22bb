// A key version that is ready for use: unwrapped, parsed, and with the OpenSSL contexts that it has needed so far.
// It belongs to one thread.
#pragma once

#include "common/crypto/aead.h"
#include "common/crypto/signature.h"
#include "common/crypto/wrap.h"

typedef enum { KM_PKEY_SIGN, KM_PKEY_VERIFY, KM_PKEY_ENCRYPT, KM_PKEY_DECRYPT, KM_PKEY_USE_COUNT } km_pkey_use;

typedef struct {
    const km_key_type *type;
    uint32_t number;
    bool exportable, derived, on_card;
    uint64_t keying; // Stands for a symmetric software key's working_key, and never for another. 0 if it has none.
    uint8_t working_key[KM_AEAD_KEY_BYTES];
    uint8_t version_id[KM_ID_BYTES], key_id[KM_ID_BYTES];
    EVP_PKEY *pkey;      // The pair, or for a key on a card its public half.
    uint8_t context[64]; // What a derived key's working key was last made from, if that fits.
    size_t context_bytes;
    km_buffer derivation_secret; // For a derived Ed25519 key.
    km_material material;
    uint64_t backend_note[2]; // Zero at first. A backend may keep here what needs no freeing, such as a handle.
    struct km_pkey_contexts *contexts;
} km_unwrapped_key;

// Takes the material over, even on failure. Free *out in either case.
KM_RESULT km_unwrapped_key_prepare(const Pb__WrappedVersion *version, km_material *material, km_unwrapped_key *out);
void km_unwrapped_key_free(km_unwrapped_key *key);

KM_RESULT km_key_check_derivable(const km_key_type *type, bool on_card);
// Makes `working_key` or `pkey` that of this context. Call it if the key is derived or there is a context; it refuses
// one without the other.
KM_RESULT km_unwrapped_key_derive(km_unwrapped_key *key, km_span context);
// A kept context, which the key owns. `scheme` is NULL for encryption and decryption.
KM_RESULT km_unwrapped_key_context(km_unwrapped_key *key, km_pkey_use use, const km_signature_scheme *scheme,
                                   EVP_PKEY_CTX **out);
// Appends the 32 bytes of an Ed25519 public key.
KM_RESULT km_unwrapped_key_raw_public(const km_unwrapped_key *key, km_buffer *out);
// `input` is as for a backend's sign; an ECDSA signature is DER.
KM_RESULT km_unwrapped_key_verify(km_unwrapped_key *key, const km_signature_scheme *scheme, km_span input,
                                  km_span signature, bool *valid);
