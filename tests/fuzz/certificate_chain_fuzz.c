// A certificate chain as a caller sends it. What is kept of it must parse again, to the same.
#include <stdlib.h>

#include "common/crypto/certificate_pem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    km_certificate_chain chain, again;
    if (km_certificate_chain_parse((km_span){data, size}, &arena, &chain).code != KM_OK)
        return 0;
    if (km_certificate_chain_parse(km_span_of(chain.pem), &arena, &again).code != KM_OK ||
        strcmp(chain.pem, again.pem) != 0 || strcmp(chain.public_key_pem, again.public_key_pem) != 0)
        abort();
    return 0;
}
