// The format of `kmsctl file`: a header with an encrypted data key, then chunks under that key, each of which
// authenticates the header, its own place and whether it is the last. docs/formats/file.md has the bytes. No I/O here.
#pragma once

#include "common/base/limits.h"
#include "common/crypto/aead.h"

enum {
    KM_FILE_PREFIX_BYTES = 13, // Enough of the header to tell its length.
    KM_FILE_CHUNK_BYTES = 64 << 10,
    KM_FILE_SEALED_CHUNK_BYTES = KM_FILE_CHUNK_BYTES + KM_AEAD_TAG_BYTES,
};

typedef struct {
    char key[KM_MAX_NAME_BYTES + 1];
    km_span data_key; // A ciphertext of that key. Borrowed.
} km_file_header;

void km_file_header_write(const char *key, km_span data_key, km_buffer *out);
// How many bytes of the header follow its prefix.
KM_RESULT km_file_header_rest(km_span prefix, size_t *out);
KM_RESULT km_file_header_parse(km_span bytes, km_file_header *out);

// Seals or opens one file's chunks, in order. Start with {0}.
typedef struct {
    EVP_CIPHER_CTX *context;
    uint8_t binding[32];
    uint64_t index;
    bool ended; // The last chunk, the first that is not full, has passed.
    km_buffer scratch;
} km_file_cipher;

KM_RESULT km_file_cipher_start(km_file_cipher *cipher, km_span data_key, km_span header, km_span associated_data);
// *out is good until the next call.
KM_RESULT km_file_cipher_seal(km_file_cipher *cipher, km_span plaintext, km_span *out);
KM_RESULT km_file_cipher_open(km_file_cipher *cipher, km_span sealed, km_span *out);
void km_file_cipher_free(km_file_cipher *cipher);
