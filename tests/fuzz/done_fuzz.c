// A worker's answer to a frame, as the coordinator reads it.
#include <stdlib.h>

#include "common/protocol/frame.h"
#include "common/protocol/link_frame.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_span done = {data, size};
    uint64_t id = 0;
    size_t count = 0;
    if (km_done_check(done, &id, &count).code != KM_OK)
        return 0;
    for (size_t i = 0; i < count; i++) {
        km_outcome outcome = km_done_next(&done);
        if (outcome.response.len > size || km_status_from_wire(outcome.code, outcome.message).code > KM_UNAUTHENTICATED)
            abort();
    }
    return 0;
}
