// A JWT checked against an issuer's keys and a role. The input is the token, a newline and the keys.
#include <stdlib.h>

#include "coordinator/control/login/claims.h"
#include "coordinator/control/login/jwt.h"

static void refuses_or_passes(km_status status) {
    if (status.code != KM_OK && status.code != KM_UNAUTHENTICATED)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_span text = {data, size}, token = km_span_split(&text, '\n');
    KM_AUTO(km_issuer_keys) keys = {0};
    KM_AUTO(km_arena) arena = {0};
    if ((km_issuer_keys_parse(text, &keys).code == KM_OK) != (keys.count > 0))
        abort();

    km_jwt jwt;
    km_status parsed = km_jwt_parse(token, &arena, &jwt);
    refuses_or_passes(parsed);
    if (parsed.code != KM_OK)
        return 0;
    km_status verified = km_jwt_check_signature(&jwt, &keys);
    if (verified.code == KM_OK && keys.count == 0)
        abort();
    refuses_or_passes(verified);
    refuses_or_passes(km_jwt_check_issuer(&jwt, "issuer"));
    refuses_or_passes(km_jwt_check_times(&jwt, 1000));
    refuses_or_passes(km_jwt_check_audience(&jwt, "keymill"));

    const char *account = NULL;
    km_status named = km_claims_service_account(jwt.claims, &arena, &account);
    refuses_or_passes(named);
    if (named.code == KM_OK && !strchr(account, '/'))
        abort();
    return 0;
}
