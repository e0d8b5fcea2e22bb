// An issuer's discovery document.
#include <stdlib.h>

#include "coordinator/control/login/discovery.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    const char *url = NULL;
    if (km_discovery_parse((km_span){data, size}, "https://sso.example", &arena, &url).code == KM_OK &&
        !km_span_starts_with(km_span_of(url), "https://"))
        abort();
    return 0;
}
