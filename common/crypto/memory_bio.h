// What OpenSSL has written to a BIO in memory.
#pragma once

#include <openssl/bio.h>

#include "common/base/span.h"

// The bytes are the BIO's, and last until it is written to or freed.
static inline km_span km_memory_bio_span(BIO *memory) {
    char *data = NULL;
    long len = BIO_get_mem_data(memory, &data);
    return (km_span){(const uint8_t *)data, (size_t)len};
}
