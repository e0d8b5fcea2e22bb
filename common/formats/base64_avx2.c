// Base64 digits with AVX2. Only the functions here are compiled for it, so the program still runs on any x86-64.
#include "common/formats/base64_digits.h"

#ifdef __x86_64__
#include <immintrin.h>

#define BLOCK_DIGITS 32
#define VECTOR_TARGET __attribute__((target("avx2")))
#include "common/formats/base64_vectors.h"

// A shuffle stays within each half of a vector, so the halves are loaded apart: bytes 0 to 15, and bytes 8 to 23.
VECTOR_INLINE u32_vector load_groups(const uint8_t *from) {
    const u8_vector order = {2, 1, 0, 0, 5, 4, 3, 3, 8,  7,  6,  6,  11, 10, 9,  9,
                             6, 5, 4, 4, 9, 8, 7, 7, 12, 11, 10, 10, 15, 14, 13, 13};
    __m256i halves = _mm256_loadu2_m128i((const void *)(from + 8), (const void *)from);
    return (u32_vector)_mm256_shuffle_epi8(halves, (__m256i)order);
}

VECTOR_INLINE void store_groups(uint8_t *to, u32_vector groups) {
    const u8_vector order = {2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, 0, 0, 0, 0,
                             2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, 0, 0, 0, 0};
    const u32_vector without_gaps = {0, 1, 2, 4, 5, 6, 0, 0};
    __m256i halves = _mm256_shuffle_epi8((__m256i)groups, (__m256i)order);
    __m256i bytes = _mm256_permutevar8x32_epi32(halves, (__m256i)without_gaps);
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(bytes));
    _mm_storel_epi64((void *)(to + 16), _mm256_extracti128_si256(bytes, 1));
}

const km_base64_codec *km_base64_avx2(void) {
    static const km_base64_codec codec = {.encode = encode, .decode = decode};
    return __builtin_cpu_supports("avx2") ? &codec : NULL;
}
#else
const km_base64_codec *km_base64_avx2(void) {
    return NULL;
}
#endif
