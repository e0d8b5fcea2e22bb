#include "common/formats/wire.h"
#include "coordinator/fronts/grpc/services.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_buffer) response = {0};
    if (km_grpc_reflect((km_span){data, size}, &response).code != KM_OK)
        return 0;
    km_field field;
    for (km_span rest = km_buffer_span(&response); rest.len > 0;)
        if (!km_wire_take(&rest, &field))
            km_panic("a reflection response is not well-formed");
    return 0;
}
