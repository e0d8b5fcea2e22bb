// Converts between encoded messages and canonical JSON, for tests/unit/test_canonical_json.py. It answers each line:
//
//   write TYPE HEX   with the JSON
//   read TYPE JSON   with the encoded message in hex, or with '!' and the error
#include <stdio.h>
#include <stdlib.h>

#include "common/formats/encoding.h"
#include "common/formats/message_json.h"

static const ProtobufCMessageDescriptor *find_within(const ProtobufCMessageDescriptor *type, km_span name) {
    const ProtobufCMessageDescriptor *found = km_span_is(name, type->name) ? type : NULL;
    for (unsigned i = 0; !found && i < type->n_fields; i++)
        if (type->fields[i].type == PROTOBUF_C_TYPE_MESSAGE)
            found = find_within(type->fields[i].descriptor, name);
    return found;
}

static const ProtobufCMessageDescriptor *find_type(km_span name) {
    static const ProtobufCMessageDescriptor *const roots[] = {
        &pb__batch_request__descriptor,   &pb__batch_response__descriptor, &pb__stream_request__descriptor,
        &pb__stream_response__descriptor, &pb__request_frame__descriptor,  &pb__reply_frame__descriptor};
    const ProtobufCMessageDescriptor *found = NULL;
    for (size_t i = 0; !found && i < KM_COUNT(roots); i++)
        found = find_within(roots[i], name);
    return found;
}

static KM_RESULT convert(km_span line, km_buffer *out) {
    bool reads = km_span_is(km_span_split(&line, ' '), "read");
    const ProtobufCMessageDescriptor *type = find_type(km_span_split(&line, ' '));
    if (!type)
        return km_fail(KM_NOT_FOUND, "no method uses this type");

    KM_AUTO(km_buffer) encoded = {0};
    if (reads) {
        KM_TRY(km_message_from_canonical_json(type, line, &encoded));
        km_hex_encode(km_buffer_span(&encoded), out);
        return KM_SUCCESS;
    }

    KM_AUTO(km_arena) arena = {0};
    void *message = NULL;
    KM_TRY(km_hex_decode(line, "message", &encoded));
    KM_TRY(km_unpack(type, km_buffer_span(&encoded), &arena, &message));
    km_message_to_canonical_json(message, out);
    return KM_SUCCESS;
}

int main(void) {
    char *line = NULL;
    size_t size = 0;
    while (getline(&line, &size, stdin) > 0) {
        KM_AUTO(km_buffer) out = {0};
        km_status status = convert(km_span_trim(km_span_of(line)), &out);
        if (status.code == KM_OK)
            puts(km_buffer_text(&out));
        else
            printf("!%s\n", status.message);
    }
    free(line);
    return 0;
}
