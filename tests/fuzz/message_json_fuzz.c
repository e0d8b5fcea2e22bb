// JSON for the method that the first line names. What is taken must be a well-formed request, and print as JSON that
// is taken too.
#include <stdlib.h>

#include "common/formats/message_json.h"
#include "common/protocol/method.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_span json = {data, size};
    const km_method *method = km_method_by_name(km_span_split(&json, '\n'));
    KM_AUTO(km_buffer) encoded = {0};
    KM_AUTO(km_buffer) printed = {0};
    KM_AUTO(km_arena) arena = {0};
    void *message = NULL;
    if (!method || km_message_from_json(method->request, json, &encoded).code != KM_OK)
        return 0;
    if (km_unpack_strict(method->request, km_buffer_span(&encoded), &arena, &message).code != KM_OK)
        abort();
    km_message_to_json(message, &printed);
    if (km_message_from_json(method->request, km_buffer_span(&printed), &encoded).code != KM_OK)
        abort();
    return 0;
}
