// A caller's or a stored public key on its way to a JSON Web Key. What parses must print again as it was, and give
// valid JSON.
#include <stdlib.h>

#include "common/crypto/key_family.h"
#include "common/crypto/public_pem.h"
#include "common/formats/json.h"

static void check_jwk(const km_key_type *type, km_span der, km_arena *arena) {
    KM_AUTO(km_buffer) jwk = {0};
    km_json_begin_object(&jwk, NULL);
    if (type->family->write_jwk(type, der, &jwk).code != KM_OK)
        return;
    km_json_end_object(&jwk);
    const km_json *parsed = NULL;
    if (km_json_parse(km_buffer_span(&jwk), "key", arena, &parsed).code != KM_OK)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    km_span der = {0}, again = {0};
    if (km_public_pem_read((km_span){data, size}, &arena, &der).code == KM_OK && der.len == 0)
        abort();
    if (km_public_pem_to_der(km_arena_text(&arena, (km_span){data, size}), &arena, &der).code != KM_OK || der.len == 0)
        return 0;
    if (km_public_pem_to_der(km_public_pem(der, &arena), &arena, &again).code != KM_OK || !km_span_equal(der, again))
        abort();
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++)
        if (type->family->write_jwk)
            check_jwk(type, der, &arena);
    return 0;
}
