// Splits DER into its elements and joins them again. OpenSSL parses the headers, and the contents are left as they are.
#pragma once

#include "common/base/buffer.h"

// First bytes of elements.
enum {
    KM_DER_INTEGER = 0x02,
    KM_DER_BIT_STRING = 0x03,
    KM_DER_OCTET_STRING = 0x04,
    KM_DER_SEQUENCE = 0x30,
};

typedef struct {
    km_span whole, contents;
} km_der_element;

// Takes the next element, if it has that first byte, a definite length, and is all there. Otherwise it takes nothing.
bool km_der_take(km_span *in, uint8_t first_byte, km_der_element *out);
// Appends an element with one of the first bytes above.
void km_der_append(km_buffer *out, uint8_t first_byte, km_span contents);
// Appends what an i2d function has allocated, and wipes and frees it. `len` is that function's result.
KM_RESULT km_der_append_allocated(uint8_t *der, int len, km_buffer *out);
