#include "common/formats/protobuf.h"

#include "common/base/utf8.h"
#include "common/formats/wire.h"

#define UNPACK_LIMIT_BYTES KM_MIB(32)

typedef struct {
    km_arena *arena;
    size_t limit_bytes;
} capped_arena;

static void *capped_alloc(void *context, size_t size) {
    capped_arena *capped = context;
    if (size > UNPACK_LIMIT_BYTES || capped->arena->used_bytes + size > capped->limit_bytes)
        return NULL;
    return km_arena_alloc(capped->arena, 1, size);
}

static void capped_release(void *context, void *memory) {
    (void)context;
    (void)memory;
}

static KM_RESULT malformed(const ProtobufCMessageDescriptor *type) {
    return km_fail(KM_INVALID, "the message is not a well-formed %s", type->name);
}

void *km_pb_new(km_arena *arena, const ProtobufCMessageDescriptor *type) {
    void *message = km_arena_alloc(arena, 1, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

void km_pack(const void *message, km_buffer *out) {
    uint8_t *room = km_buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    out->len += protobuf_c_message_pack(message, room);
}

km_status km_unpack_within(const ProtobufCMessageDescriptor *type, km_span bytes, size_t max_bytes, km_arena *arena,
                           void *out) {
    capped_arena capped = {.arena = arena, .limit_bytes = arena->used_bytes + max_bytes};
    ProtobufCAllocator allocator = {.alloc = capped_alloc, .free = capped_release, .allocator_data = &capped};
    ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
    if (!message)
        return malformed(type);
    memcpy(out, &message, sizeof message);
    return KM_SUCCESS;
}

km_status km_unpack(const ProtobufCMessageDescriptor *type, km_span bytes, km_arena *arena, void *out) {
    return km_unpack_within(type, bytes, UNPACK_LIMIT_BYTES, arena, out);
}

static bool in_range(const ProtobufCFieldDescriptor *known, uint64_t value) {
    if (known->type == PROTOBUF_C_TYPE_ENUM)
        return value <= INT32_MAX && protobuf_c_enum_descriptor_get_value(known->descriptor, (int)value);
    return known->type != PROTOBUF_C_TYPE_UINT32 || value <= UINT32_MAX;
}

// No message type contains itself, so the schema bounds the depth of the recursion.
static KM_RESULT check_fields(const ProtobufCMessageDescriptor *type, km_span bytes) {
    bool seen[KM_MAX_MESSAGE_FIELDS] = {0};
    if (type->n_fields > KM_MAX_MESSAGE_FIELDS)
        km_panic("a message type has too many fields");
    for (km_field field; bytes.len > 0;) {
        if (!km_wire_take(&bytes, &field))
            return malformed(type);
        const ProtobufCFieldDescriptor *known = protobuf_c_message_descriptor_get_field(type, field.number);
        if (!known)
            return km_fail(KM_INVALID, "%s has no field %u in this version of Keymill", type->name, field.number);
        if (seen[known - type->fields] && known->label != PROTOBUF_C_LABEL_REPEATED)
            return km_fail(KM_INVALID, "the field '%s' is given twice", known->name);
        seen[known - type->fields] = true;

        if (!in_range(known, field.value))
            return km_fail(KM_INVALID, "the field '%s' has a value that is not supported", known->name);
        if (known->type == PROTOBUF_C_TYPE_STRING && !km_utf8_valid(field.bytes))
            return km_fail(KM_INVALID, "the field '%s' holds a NUL or is not UTF-8", known->name);
        if (known->type == PROTOBUF_C_TYPE_MESSAGE)
            KM_TRY(check_fields(known->descriptor, field.bytes));
    }
    return KM_SUCCESS;
}

km_status km_unpack_strict(const ProtobufCMessageDescriptor *type, km_span bytes, km_arena *arena, void *out) {
    KM_TRY(check_fields(type, bytes));
    return km_unpack(type, bytes, arena, out);
}
