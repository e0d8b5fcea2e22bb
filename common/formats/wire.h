// Protobuf's wire format, field by field and without copies, for frames and operations on data. protobuf-c allocates
// for each message, which costs more than the encryption that the message asks for. Everything else uses protobuf-c.
#pragma once

#include "common/base/buffer.h"

typedef struct {
    uint32_t number;
    bool has_bytes; // Length-delimited. Otherwise `value` holds it.
    uint64_t value;
    km_span bytes;
} km_field;

enum { KM_WIRE_VARINT = 0, KM_WIRE_FIXED64 = 1, KM_WIRE_BYTES = 2, KM_WIRE_FIXED32 = 5 };
// The most that a field's tag and its number or length take.
enum { KM_WIRE_HEADER_BYTES = 15 };

// Inlining keeps a field in registers. The compiler would not inline a function with so many callers by itself.
#define KM_WIRE_INLINE static inline __attribute__((always_inline))

KM_WIRE_INLINE bool km_wire_take_varint(km_span *in, uint64_t *out) {
    if (__builtin_expect(in->len > 0 && in->data[0] < 0x80, 1)) {
        *out = in->data[0];
        *in = (km_span){in->data + 1, in->len - 1};
        return true;
    }

    // Most fields of a frame have the four-byte length that km_wire_close writes.
    const uint8_t *at = in->data;
    if (in->len >= 4 && at[1] >= 0x80 && at[2] >= 0x80 && at[3] < 0x80) {
        *out = (at[0] & 0x7FU) | (at[1] & 0x7FU) << 7 | (at[2] & 0x7FU) << 14 | (uint32_t)at[3] << 21;
        *in = (km_span){at + 4, in->len - 4};
        return true;
    }

    uint64_t value = 0;
    for (size_t i = 0; i < in->len && i < 10; i++) {
        value |= (uint64_t)(in->data[i] & 0x7F) << (7 * i);
        if (in->data[i] < 0x80) {
            *in = (km_span){in->data + i + 1, in->len - i - 1};
            *out = value;
            return true;
        }
    }
    return false;
}

// Takes the next field. False if the input is malformed or ends inside it. A fixed-width field is taken, with value 0.
KM_WIRE_INLINE bool km_wire_take(km_span *in, km_field *out) {
    uint64_t tag = 0, len = 0;
    if (!km_wire_take_varint(in, &tag) || tag < 8 || tag > UINT32_MAX)
        return false;
    *out = (km_field){.number = (uint32_t)(tag >> 3), .has_bytes = (tag & 7) == KM_WIRE_BYTES};
    if ((tag & 7) == KM_WIRE_VARINT)
        return km_wire_take_varint(in, &out->value);
    if ((tag & 7) == KM_WIRE_FIXED64 || (tag & 7) == KM_WIRE_FIXED32)
        len = (tag & 7) == KM_WIRE_FIXED64 ? 8 : 4;
    else if (!out->has_bytes || !km_wire_take_varint(in, &len))
        return false;
    if (len > in->len)
        return false;
    out->bytes = (km_span){in->data, out->has_bytes ? len : 0};
    *in = (km_span){in->data + len, in->len - len};
    return true;
}

static inline uint8_t *km_wire_write_varint(uint8_t *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
    return at + 1;
}

// These two write a whole field into room that the caller has reserved, and nothing for 0 or for no bytes.
static inline uint8_t *km_wire_write_number(uint8_t *at, uint32_t field, uint32_t value) {
    return value ? km_wire_write_varint(km_wire_write_varint(at, field << 3 | KM_WIRE_VARINT), value) : at;
}

static inline uint8_t *km_wire_write_bytes(uint8_t *at, uint32_t field, km_span bytes) {
    if (bytes.len == 0)
        return at;
    at = km_wire_write_varint(km_wire_write_varint(at, field << 3 | KM_WIRE_BYTES), bytes.len);
    return mempcpy(at, bytes.data, bytes.len);
}

static inline void km_wire_put_pair(km_buffer *out, uint64_t tag, uint64_t value) {
    uint8_t *start = km_buffer_reserve(out, KM_WIRE_HEADER_BYTES);
    out->len += (size_t)(km_wire_write_varint(km_wire_write_varint(start, tag), value) - start);
}

// Appends nothing for 0, as proto3 does.
static inline void km_wire_put_number(km_buffer *out, uint32_t field, uint64_t value) {
    if (value)
        km_wire_put_pair(out, (uint64_t)field << 3 | KM_WIRE_VARINT, value);
}

// Opens a length-delimited field. The caller appends its len bytes.
static inline void km_wire_put_header(km_buffer *out, uint32_t field, size_t len) {
    km_wire_put_pair(out, (uint64_t)field << 3 | KM_WIRE_BYTES, len);
}

static inline void km_wire_put_bytes(km_buffer *out, uint32_t field, km_span bytes) {
    km_wire_put_header(out, field, bytes.len);
    km_buffer_append(out, bytes);
}

// For a field whose length is known only afterwards: open it, append its contents, and close it with what opening
// returned. The length is padded to four bytes, which protobuf allows, so the contents never move.
static inline size_t km_wire_open(km_buffer *out, uint32_t field) {
    uint8_t *start = km_buffer_reserve(out, KM_WIRE_HEADER_BYTES);
    out->len += (size_t)(km_wire_write_varint(start, (uint64_t)field << 3 | KM_WIRE_BYTES) - start) + 4;
    return out->len;
}

// This form is for a field whose last `following_bytes` are not copied into the buffer, but are sent after it.
static inline void km_wire_close_with(km_buffer *out, size_t opened, size_t following_bytes) {
    size_t len = out->len - opened + following_bytes;
    if (len >> 28)
        km_panic("a protobuf field passed 256 MiB");
    uint8_t *at = out->data + opened - 4;
    at[0] = (uint8_t)(len | 0x80);
    at[1] = (uint8_t)(len >> 7 | 0x80);
    at[2] = (uint8_t)(len >> 14 | 0x80);
    at[3] = (uint8_t)(len >> 21);
}

static inline void km_wire_close(km_buffer *out, size_t opened) {
    km_wire_close_with(out, opened, 0);
}
