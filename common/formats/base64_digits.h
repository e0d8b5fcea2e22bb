// Turns bytes into base64 digits and back, in constant time: no branch and no memory address depends on the data.
// Padding, line breaks and errors are the business of base64.c.
#pragma once

#include "common/formats/encoding.h"

// Both directions write whole vectors, and so need this much room after their result. Nothing secret is left there.
enum { KM_BASE64_SPARE_BYTES = 32 };

typedef struct {
    // Writes km_base64_digit_count(bytes.len) digits.
    void (*encode)(km_span bytes, km_base64_kind kind, uint8_t *to);
    // Writes km_base64_byte_count(digits.len) bytes, even if it returns false because some are not digits.
    bool (*decode)(km_span digits, km_base64_kind kind, uint8_t *to);
} km_base64_codec;

// For any CPU, with 16-byte vectors: SSE2 on x86-64, and NEON on ARM64.
extern const km_base64_codec km_base64_baseline;
// NULL unless this CPU has AVX2.
const km_base64_codec *km_base64_avx2(void);

static inline size_t km_base64_digit_count(size_t bytes) {
    return (bytes * 4 + 2) / 3;
}

static inline size_t km_base64_byte_count(size_t digits) {
    return digits * 3 / 4;
}
