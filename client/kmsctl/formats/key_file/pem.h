// Finding a key's PEM block in text, whatever editors, mail, YAML, JSON and shells did to its line breaks.
#pragma once

#include "common/base/buffer.h"

// Start with {0}.
typedef struct {
    km_buffer body;     // Decoded from base64.
    km_buffer dek_info; // The value of that header. Empty unless the block is encrypted in OpenSSL's traditional way.
} km_pem_block;

// KM_NOT_FOUND if no such block begins in the text. Other failures are those of km_key_file_parse.
KM_RESULT km_pem_find_private_key(km_span text, km_pem_block *out);
// The same for the one public key, or else the first certificate.
KM_RESULT km_pem_find_public_key(km_span text, km_pem_block *out);
void km_pem_block_free(km_pem_block *block);
