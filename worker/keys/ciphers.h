// A few keyed cipher contexts that all symmetric keys of a thread share. Start with {0}.
//
// A context takes over a kilobyte. With one for each of thousands of keys, fetching it from memory costs more than
// keying one that is in the CPU's cache.
#pragma once

#include "worker/keys/unwrapped_key.h"

enum { KM_CIPHER_SLOTS = 16 };

typedef struct {
    struct km_cipher_slot {
        uint64_t serial; // The key's working_key_serial, or 0 if the context has no key.
        const char *algorithm;
        EVP_CIPHER_CTX *context;
    } slots[KM_CIPHER_SLOTS];
} km_ciphers;

// A context with the key's working key. It lasts until the next call.
// `algorithm` is OpenSSL's name for the cipher. It is compared by its address, so it must be a constant.
KM_RESULT km_ciphers_keyed_as(km_ciphers *ciphers, const km_unwrapped_key *key, const char *algorithm,
                              EVP_CIPHER_CTX **out);
// The same with the cipher of the key's type.
static inline KM_RESULT km_ciphers_keyed(km_ciphers *ciphers, const km_unwrapped_key *key, EVP_CIPHER_CTX **out) {
    return km_ciphers_keyed_as(ciphers, key, key->type->algorithm, out);
}
// Wipes the contexts. It can be used again afterwards.
void km_ciphers_free(km_ciphers *ciphers);
