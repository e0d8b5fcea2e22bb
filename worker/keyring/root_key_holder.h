// The places that can hold a root key. Only root_key.c calls them.
#pragma once

#include "common/base/buffer.h"
#include "common/base/limits.h"

typedef struct {
    KM_RESULT (*create)(const char *location);
    KM_RESULT (*open)(const char *location, uint8_t id[KM_ID_BYTES], void **out);
    void (*close)(void *held);
    // Optional. The size of the nonces that `seal` makes, which otherwise is KM_AEAD_NONCE_BYTES.
    KM_RESULT (*nonce_bytes)(void *held, size_t *out);
    // AES-256-GCM, as km_aead_seal and km_aead_open do it, apart from the size of the nonce.
    KM_RESULT (*seal)(void *held, km_span associated_data, km_span plaintext, km_buffer *out);
    KM_RESULT (*unseal)(void *held, size_t nonce_bytes, km_span associated_data, km_span sealed, km_buffer *out);
} km_root_key_holder;

extern const km_root_key_holder km_root_key_file, km_root_key_token;

// As km_root_key_file.open, for a key that is in memory already. What this holder holds is the key's bytes.
KM_RESULT km_root_key_file_hold(km_span key, uint8_t id[KM_ID_BYTES], void **out);
