// One capability of a worker's Hello.
#include <stdlib.h>

#include "common/protocol/capability.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_capability_set set = {0};
    km_capability_set_add_announced(&set, (km_span){data, size});
    int bits = 0;
    for (size_t i = 0; i < KM_CAPABILITY_WORDS; i++)
        bits += __builtin_popcountll(set.words[i]);
    // It names nothing, or one operation with its type and without.
    if ((bits != 0 && bits != 2) || km_capability_set_has(&set, 0))
        abort();
    return 0;
}
