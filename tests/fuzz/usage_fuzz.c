// The lines of a per-operation audit log. The seeds were made under another key, so none may pass.
#include <stdlib.h>

#include "client/kmsctl/offline/usage_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const km_store_keys keys = {.audit = "not the key of any seed", .generation = 2};
    km_retired_keys retired = {.keys = {.audit = "nor is this one", .generation = 1}};
    const km_key_history history = {.retired = &retired, .count = 1};
    KM_AUTO(km_usage_stream) stream = {.keys = &keys, .history = &history, .may_be_pruned = true};
    for (km_span lines = {data, size}; lines.len > 0;)
        if (km_usage_stream_check(&stream, km_span_split(&lines, '\n')).code == KM_OK)
            abort();
    return 0;
}
