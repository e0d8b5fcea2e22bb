// A file of claims for kmsctl jwt sign. What is written of it must parse again, and be written the same.
#include <stdlib.h>

#include "client/kmsctl/formats/jwt_claims.h"

static bool rewrite(km_span text, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    km_jwt_claims claims = {.arena = &arena};
    if (km_jwt_claims_parse(text, &claims).code != KM_OK)
        return false;
    km_jwt_claims_write(&claims, out);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_buffer) once = {0};
    KM_AUTO(km_buffer) twice = {0};
    if (rewrite((km_span){data, size}, &once) &&
        (!rewrite(km_buffer_span(&once), &twice) || !km_span_equal(km_buffer_span(&once), km_buffer_span(&twice))))
        abort();
    return 0;
}
