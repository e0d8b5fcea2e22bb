// The code of a km_base64_codec, for vectors of any width. A block is one vector of digits, or the bytes that they
// stand for, and a group is four digits or three bytes. A digit's value comes from comparisons and sums, never from a
// table.
//
// The file that includes this one first defines BLOCK_DIGITS, and VECTOR_TARGET as the attributes that its instructions
// need. Afterwards it defines load_groups and store_groups.
#pragma once

#include "common/formats/base64_digits.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the shifts below take a lane's first byte as its lowest");
_Static_assert(BLOCK_DIGITS <= KM_BASE64_SPARE_BYTES, "a block must fit the spare room");

enum { BLOCK_BYTES = BLOCK_DIGITS / 4 * 3 };

typedef uint8_t u8_vector __attribute__((vector_size(BLOCK_DIGITS)));
typedef int8_t i8_vector __attribute__((vector_size(BLOCK_DIGITS)));
typedef uint16_t u16_vector __attribute__((vector_size(BLOCK_DIGITS)));
typedef uint32_t u32_vector __attribute__((vector_size(BLOCK_DIGITS)));
typedef uint64_t u64_vector __attribute__((vector_size(BLOCK_DIGITS)));

#define VECTOR_INLINE static inline __attribute__((always_inline)) VECTOR_TARGET

// Reads BLOCK_BYTES. Each lane gets a group as a big-endian number, and its top byte may hold anything.
VECTOR_INLINE u32_vector load_groups(const uint8_t *from);
// The reverse. It writes BLOCK_BYTES.
VECTOR_INLINE void store_groups(uint8_t *to, u32_vector groups);

// The digits for 62 and 63, in which the alphabets differ.
typedef struct {
    uint8_t digit_62, digit_63;
} alphabet;

static inline alphabet alphabet_of(km_base64_kind kind) {
    return kind == KM_BASE64 ? (alphabet){'+', '/'} : (alphabet){'-', '_'};
}

// All ones in each lane that is above the limit. The comparison is signed, since x86-64 has no other.
VECTOR_INLINE u8_vector above(u8_vector values, int8_t limit) {
    return (u8_vector)((i8_vector)values > limit);
}

// All ones in each lane from `first` to `last`. The sum moves that range to the top of the signed numbers.
VECTOR_INLINE u8_vector between(u8_vector values, uint8_t first, uint8_t last) {
    return above(values + (uint8_t)(INT8_MAX - last), (int8_t)(INT8_MAX - 1 - (last - first)));
}

VECTOR_INLINE void encode_block(const uint8_t *from, alphabet last, uint8_t *to) {
    u32_vector groups = load_groups(from);
    u16_vector pairs = (u16_vector)((groups >> 12 & 0xFFF) | (groups & 0xFFF) << 16);
    u8_vector values = (u8_vector)(pairs >> 6 | pairs << 8) & 0x3F;

    // Each range of the alphabet adds its distance from the end of the range before it.
    u8_vector digits = values + 'A';
    digits += above(values, 25) & (uint8_t)('a' - 'Z' - 1);
    digits += above(values, 51) & (uint8_t)('0' - 'z' - 1);
    digits += above(values, 61) & (uint8_t)(last.digit_62 - '9' - 1);
    digits += above(values, 62) & (uint8_t)(last.digit_63 - last.digit_62 - 1);
    memcpy(to, &digits, sizeof digits);
}

// Returns all ones in each lane that held a digit.
VECTOR_INLINE u8_vector decode_block(const uint8_t *from, alphabet last, uint8_t *to) {
    u8_vector digits;
    memcpy(&digits, from, sizeof digits);
    u8_vector is_upper = between(digits, 'A', 'Z');
    u8_vector is_lower = between(digits, 'a', 'z');
    u8_vector is_decimal = between(digits, '0', '9');
    u8_vector is_62 = (u8_vector)(digits == last.digit_62);
    u8_vector is_63 = (u8_vector)(digits == last.digit_63);

    // No range starts at its own value, so only what is not a digit has a distance of zero.
    u8_vector distances = (is_upper & (uint8_t)(0 - 'A')) | (is_lower & (uint8_t)(26 - 'a')) |
                          (is_decimal & (uint8_t)(52 - '0')) | (is_62 & (uint8_t)(62 - last.digit_62)) |
                          (is_63 & (uint8_t)(63 - last.digit_63));

    u16_vector values = (u16_vector)(digits + distances);
    u32_vector pairs = (u32_vector)((values & 0x3F) << 6 | values >> 8);
    store_groups(to, pairs << 12 | pairs >> 16);
    return (u8_vector)(distances != 0);
}

static VECTOR_TARGET void encode(km_span bytes, km_base64_kind kind, uint8_t *to) {
    const alphabet last = alphabet_of(kind);
    size_t at = 0;
    for (; bytes.len - at >= BLOCK_BYTES; at += BLOCK_BYTES, to += BLOCK_DIGITS)
        encode_block(bytes.data + at, last, to);

    if (at < bytes.len) {
        uint8_t rest[BLOCK_BYTES] = {0};
        km_copy_short(rest, bytes.data + at, bytes.len - at);
        encode_block(rest, last, to);
        km_wipe(rest, sizeof rest);
    }
}

static VECTOR_TARGET bool decode(km_span digits, km_base64_kind kind, uint8_t *to) {
    const alphabet last = alphabet_of(kind);
    u8_vector valid = ~(u8_vector){0};
    size_t at = 0;
    for (; digits.len - at >= BLOCK_DIGITS; at += BLOCK_DIGITS, to += BLOCK_BYTES)
        valid &= decode_block(digits.data + at, last, to);

    if (at < digits.len) {
        uint8_t rest[BLOCK_DIGITS];
        memset(rest, 'A', sizeof rest); // The digit for zero.
        km_copy_short(rest, digits.data + at, digits.len - at);
        valid &= decode_block(rest, last, to);
        km_wipe(rest, sizeof rest);
        to[km_base64_byte_count(digits.len - at)] = 0; // It has the bits that the last digit had to spare.
    }

    uint64_t invalid = 0;
    for (size_t i = 0; i < BLOCK_DIGITS / sizeof invalid; i++)
        invalid |= ~((u64_vector)valid)[i];
    return invalid == 0;
}
