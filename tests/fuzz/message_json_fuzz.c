// JSON for the method that the first line names, or for Batch, read in both styles. What is taken must be a well-formed
// request, and print as JSON that is taken too.
#include <stdlib.h>

#include "common/formats/message_json.h"
#include "common/protocol/method.h"

typedef KM_RESULT reader(const ProtobufCMessageDescriptor *type, km_span json, km_buffer *out);
typedef void writer(const void *message, km_buffer *out);

static void round_trip(const ProtobufCMessageDescriptor *type, km_span json, reader *from_json, writer *to_json) {
    KM_AUTO(km_buffer) encoded = {0};
    KM_AUTO(km_buffer) printed = {0};
    KM_AUTO(km_arena) arena = {0};
    void *message = NULL;
    if (from_json(type, json, &encoded).code != KM_OK)
        return;
    if (km_unpack_strict(type, km_buffer_span(&encoded), &arena, &message).code != KM_OK)
        abort();
    to_json(message, &printed);
    if (from_json(type, km_buffer_span(&printed), &encoded).code != KM_OK)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_span json = {data, size};
    const km_method *method = km_method_by_name(km_span_split(&json, '\n'));
    const ProtobufCMessageDescriptor *type = method ? method->request : &pb__batch_request__descriptor;
    round_trip(type, json, km_message_from_json, km_message_to_json);
    round_trip(type, json, km_message_from_canonical_json, km_message_to_canonical_json);
    return 0;
}
