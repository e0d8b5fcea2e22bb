// The lines of a per-operation audit log. The seeds were made under another key, so none may pass.
#include <stdlib.h>

#include "client/kmsctl/usage_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_usage_stream)
    stream = {.audit_key = km_span_of("a key that no seed was made with"), .may_be_pruned = true};
    for (km_span lines = {data, size}; lines.len > 0;)
        if (km_usage_stream_check(&stream, km_span_split(&lines, '\n')).code == KM_OK)
            abort();
    return 0;
}
