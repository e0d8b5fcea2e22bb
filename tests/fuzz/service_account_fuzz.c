// The issuer's keys, and a service-account token checked against them. The input is the token, a newline and the keys.
#include <stdlib.h>

#include "coordinator/control/access/service_account.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_span text = {data, size}, jwt = km_span_split(&text, '\n');
    KM_AUTO(km_issuer_keys) keys = {0};
    KM_AUTO(km_arena) arena = {0};
    km_service_account account = {0};
    if ((km_issuer_keys_parse(text, &keys).code == KM_OK) != (keys.count > 0))
        abort();
    km_status status = km_service_account_verify(jwt, &keys, "issuer", 1000, &arena, &account);
    if (status.code == KM_OK ? keys.count == 0 || !strchr(account.name, '/') : status.code != KM_UNAUTHENTICATED)
        abort();
    return 0;
}
