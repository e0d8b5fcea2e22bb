// Digests and HMACs on contexts that are fetched once and kept. It belongs to one thread. Start with {0}.
#pragma once

#include <openssl/evp.h>

#include "common/base/buffer.h"
#include "common/crypto/key_type.h"

enum { KM_HASH_ID_LIMIT = 16 };

typedef struct {
    EVP_MD_CTX *digests[KM_HASH_ID_LIMIT];
    EVP_MAC_CTX *macs[KM_HASH_ID_LIMIT];
} km_hashing;

// Both write hash->digest_bytes.
KM_RESULT km_hashing_digest(km_hashing *hashing, const km_hash_type *hash, km_span input, uint8_t *out);
KM_RESULT km_hashing_hmac(km_hashing *hashing, const km_hash_type *hash, km_span key, km_span input, uint8_t *out);
// Wipes the last HMAC key too. It can be used again afterwards.
void km_hashing_free(km_hashing *hashing);
