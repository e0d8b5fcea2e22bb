// The key set that an issuer serves.
#include <stdlib.h>

#include "common/crypto/issuer_keys.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_span text = {data, size};
    KM_AUTO(km_issuer_keys) served = {0};
    KM_AUTO(km_issuer_keys) given = {0};
    if ((km_issuer_keys_parse_served(text, &served).code == KM_OK) != (served.count > 0))
        abort();
    // What passes the stricter reading gives the same keys.
    if (served.count > 0 && km_issuer_keys_parse(text, &given).code == KM_OK && !km_issuer_keys_equal(&served, &given))
        abort();
    km_jwks_holds_secret(text);
    return 0;
}
