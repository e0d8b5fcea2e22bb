// A caller's or a stored public key on its way to a JSON Web Key. What parses must print again as it was, and give
// valid JSON.
#include <stdlib.h>

#include "common/crypto/public_pem.h"
#include "common/formats/json.h"
#include "coordinator/control/keys/jwk.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    km_span der = {0}, again = {0};
    if (km_public_pem_read((km_span){data, size}, &arena, &der).code == KM_OK && der.len == 0)
        abort();
    if (km_public_pem_to_der(km_arena_text(&arena, (km_span){data, size}), &arena, &der).code != KM_OK || der.len == 0)
        return 0;
    if (km_public_pem_to_der(km_public_pem(der, &arena), &arena, &again).code != KM_OK || !km_span_equal(der, again))
        abort();
    KM_AUTO(km_buffer) jwk = {0};
    const km_json *parsed = NULL;
    if (km_jwk_append(der, "key:v1", &jwk).code == KM_OK &&
        km_json_parse(km_buffer_span(&jwk), "key", &arena, &parsed).code != KM_OK)
        abort();
    return 0;
}
