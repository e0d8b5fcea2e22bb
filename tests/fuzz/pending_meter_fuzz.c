// What a pending peer sends to the worker port. The verdict must not depend on how the bytes are split into reads.
#include <stdlib.h>

#include "common/net/nng/pending_limits.h"

static km_pending_verdict meter_in_pieces(km_span stream, bool on_unix_socket, size_t piece_bytes) {
    km_pending_meter meter = {.on_unix_socket = on_unix_socket};
    km_pending_verdict verdict = KM_PENDING_OK;
    for (size_t at = 0; at < stream.len && verdict == KM_PENDING_OK; at += piece_bytes)
        verdict = km_pending_meter_add(&meter, (km_span){stream.data + at, KM_MIN(piece_bytes, stream.len - at)});
    return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    bool on_unix_socket = data[0] & 1;
    km_span stream = {data + 1, size - 1};
    if (meter_in_pieces(stream, on_unix_socket, size) != meter_in_pieces(stream, on_unix_socket, 1 + data[0] / 2))
        abort();
    return 0;
}
