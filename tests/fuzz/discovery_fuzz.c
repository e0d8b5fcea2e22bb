// An issuer's discovery document.
#include <stdlib.h>

#include "coordinator/control/login/discovery.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    const char *url = NULL;
    if (km_discovery_parse((km_span){data, size}, "https://sso.example", &arena, &url).code == KM_OK &&
        !km_span_starts_with(km_span_of(url), "https://"))
        abort();

    km_code_endpoints endpoints;
    if (km_discovery_parse_endpoints((km_span){data, size}, "https://sso.example", &arena, &endpoints).code == KM_OK &&
        (!km_span_starts_with(km_span_of(endpoints.authorization), "https://") ||
         !km_span_starts_with(km_span_of(endpoints.token), "https://") || strchr(endpoints.authorization, '#')))
        abort();
    return 0;
}
