// Base64 digits with the vectors that every CPU has.
#define BLOCK_DIGITS 16
#define VECTOR_TARGET
#include "common/formats/base64_vectors.h"

// SSE2 cannot shuffle bytes, so these two move them with swaps and shifts. Each half of a vector has two groups.
VECTOR_INLINE u32_vector load_groups(const uint8_t *from) {
    uint64_t first = 0, second = 0;
    memcpy(&first, from, sizeof first);
    memcpy(&second, from + BLOCK_BYTES - sizeof second, sizeof second);
    u64_vector halves = {__builtin_bswap64(first) >> 16, __builtin_bswap64(second)};
    return (u32_vector)((halves >> 24 & 0xFFFFFF) | halves << 32);
}

VECTOR_INLINE void store_groups(uint8_t *to, u32_vector groups) {
    u64_vector lanes = (u64_vector)(groups & 0xFFFFFF);
    u64_vector halves = lanes << 40 | lanes >> 32 << 16;
    uint64_t head = __builtin_bswap64(halves[0] | halves[1] >> 48);
    uint32_t tail = __builtin_bswap32((uint32_t)(halves[1] >> 16));
    memcpy(to, &head, sizeof head);
    memcpy(to + sizeof head, &tail, sizeof tail);
}

const km_base64_codec km_base64_baseline = {.encode = encode, .decode = decode};
