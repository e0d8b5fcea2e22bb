// Packing and unpacking with protobuf-c, within a memory limit.
#pragma once

#include <keymill/link/v1/link.pb-c.h>
#include <keymill/v1/keymill.pb-c.h>

#include "common/base/arena.h"
#include "common/base/buffer.h"

enum { KM_MAX_MESSAGE_FIELDS = 128 }; // Of one message type.

static inline km_span km_pb_span(ProtobufCBinaryData bytes) {
    return (km_span){bytes.data, bytes.len};
}

// Borrows the bytes.
static inline ProtobufCBinaryData km_pb_bytes(km_span bytes) {
    return (ProtobufCBinaryData){bytes.len, (uint8_t *)bytes.data};
}

// An empty message of that type.
void *km_pb_new(km_arena *arena, const ProtobufCMessageDescriptor *type) __attribute__((returns_nonnull));
// Appends the encoded message.
void km_pack(const void *message, km_buffer *out);
// Decodes into the arena, which may grow by 32 MiB at most. `out` is the address of a pointer to that type.
KM_RESULT km_unpack(const ProtobufCMessageDescriptor *type, km_span bytes, km_arena *arena, void *out);
// The same with a lower limit.
KM_RESULT km_unpack_within(const ProtobufCMessageDescriptor *type, km_span bytes, size_t max_bytes, km_arena *arena,
                           void *out);
// For callers' requests. It also refuses what protobuf-c would silently accept: unknown fields and enum values,
// a single field given twice, and strings that hold a NUL or are not UTF-8.
KM_RESULT km_unpack_strict(const ProtobufCMessageDescriptor *type, km_span bytes, km_arena *arena, void *out);
