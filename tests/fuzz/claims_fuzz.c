// A role's condition on a JWT's claims. The input is a claim's name, a pattern and the claims' JSON, on three lines.
#include <stdlib.h>

#include "common/base/utf8.h"
#include "coordinator/control/access/token_issue.h"
#include "coordinator/control/login/claims.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    km_span text = {data, size};
    Pb__Claim claim = PB__CLAIM__INIT, *claims[] = {&claim};
    claim.name = km_arena_text(&arena, km_span_split(&text, '\n'));
    const char *patterns[] = {km_arena_text(&arena, km_span_split(&text, '\n'))};
    claim.patterns = patterns;
    claim.n_patterns = 1;
    Pb__Role role = PB__ROLE__INIT;
    role.issuer = "sso";
    role.claims = claims;
    role.n_claims = 1;

    const km_json *json = NULL;
    const char *principal = NULL;
    if (km_json_parse(text, "it", &arena, &json).code != KM_OK ||
        km_claims_admit(json, &role, &arena, &principal).code != KM_OK)
        return 0;
    km_span name = km_span_of(principal);
    if (!km_claim_find(json, claim.name) || !km_span_starts_with(name, "oidc:sso:") || !km_utf8_valid(name) ||
        name.len > KM_MAX_PRINCIPAL_BYTES)
        abort();
    return 0;
}
