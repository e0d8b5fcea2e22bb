// An asymmetric key with the OpenSSL contexts that it has needed so far, and the operations on it that families share.
// A pair belongs to one thread.
#pragma once

#include "common/crypto/openssl.h"
#include "common/crypto/signature.h"

typedef enum {
    KM_PAIR_SIGN,
    KM_PAIR_VERIFY,
    KM_PAIR_ENCRYPT,
    KM_PAIR_DECRYPT,
    KM_PAIR_AGREE,
    KM_PAIR_ENCAPSULATE,
    KM_PAIR_DECAPSULATE,
    KM_PAIR_USE_COUNT
} km_pair_use;

// Start with {.type, .pkey}. The pair owns `pkey`.
typedef struct {
    const km_key_type *type;
    EVP_PKEY *pkey; // For a key in an HSM or a public_only version, only the public half.
    struct km_pair_contexts *contexts;
} km_key_pair;

void km_key_pair_free(km_key_pair *pair);

// A context that the pair owns and keeps for the next call with the same scheme. For encryption and decryption that has
// only the hashes. The family's prepare_context hook readies it.
KM_RESULT km_key_pair_context(km_key_pair *pair, km_pair_use use, const km_signature_scheme *scheme,
                              EVP_PKEY_CTX **out);

// The prepare_context, sign and verify hooks of a family that signs digests.
bool km_key_pair_prepare_for_digests(EVP_PKEY_CTX *context, km_pair_use use, const km_signature_scheme *scheme);
KM_RESULT km_key_pair_sign_digest(km_key_pair *pair, const km_signature_scheme *scheme, km_span digest, km_buffer *out);
KM_RESULT km_key_pair_verify_digest(km_key_pair *pair, const km_signature_scheme *scheme, km_span digest,
                                    km_span signature, bool *valid);

// The sign and verify hooks of a family that signs the message itself.
KM_RESULT km_key_pair_sign_message(km_key_pair *pair, const km_signature_scheme *scheme, km_span message,
                                   km_buffer *out);
KM_RESULT km_key_pair_verify_message(km_key_pair *pair, const km_signature_scheme *scheme, km_span message,
                                     km_span signature, bool *valid);

// The prepare_context and agree hooks of a family for Diffie-Hellman.
bool km_key_pair_prepare_to_agree(EVP_PKEY_CTX *context, km_pair_use use, const km_signature_scheme *scheme);
KM_RESULT km_key_pair_agree(km_key_pair *pair, km_span peer_key, km_buffer *secret);

// The generate_pair hook of a family whose algorithm needs no parameters, and the pair_from_seed hook of one whose
// private key is the seed itself.
EVP_PKEY *km_key_pair_generate(const km_key_type *type, OSSL_LIB_CTX *library);
EVP_PKEY *km_key_pair_from_raw(const km_key_type *type, const uint8_t *seed);

// For a type with a raw_public_key_bytes. They append the public key, or the seed and then the public key.
KM_RESULT km_raw_public_key(const km_key_type *type, const EVP_PKEY *key, km_buffer *out);
KM_RESULT km_raw_key_pair(const km_key_type *type, const EVP_PKEY *key, km_buffer *out);
