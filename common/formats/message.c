#include "common/formats/message.h"

#include "common/formats/protobuf.h"

bool km_messages_equal(const void *a, const void *b) {
    if (!a || !b)
        return a == b;

    KM_AUTO(km_buffer) first = {0};
    KM_AUTO(km_buffer) second = {0};
    km_pack(a, &first);
    km_pack(b, &second);
    return km_span_equal(km_buffer_span(&first), km_buffer_span(&second));
}
