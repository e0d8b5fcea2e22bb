// Everything that a person's login reads: a provider's replies, the browser's request, and the saved login.
#include "client/kmsctl/cli/saved_login.h"
#include "common/net/http/oidc_messages.h"
#include "coordinator/control/login/back_channel.h"

static void require_text(const char *text) {
    if (!text || strlen(text) > KM_MIB(64))
        km_panic("a parser succeeded without its result");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    const km_span input = {data, size};
    const char *text = NULL;
    km_oidc_refusal refusal;

    km_oidc_endpoints endpoints;
    if (km_oidc_parse_discovery(input, "i", &arena, &endpoints).code == KM_OK && endpoints.token)
        require_text(endpoints.token);
    km_oidc_device_code code;
    if (km_oidc_parse_device_code(200, input, &arena, &code, &refusal).code == KM_OK) {
        require_text(code.url);
        if (code.interval_seconds < 1 || code.lifetime_seconds > 3600)
            km_panic("a device code's times are out of bounds");
    }
    if (km_oidc_parse_tokens(200, input, &arena, &text, &refusal).code == KM_OK)
        require_text(text);
    require_text(refusal.error);
    require_text(refusal.description);
    km_status redeemed = km_back_channel_parse_tokens(200, input, &arena, &text);
    if (redeemed.code == KM_OK && !*text)
        km_panic("an ID token is empty");
    if (strstr(redeemed.message, "the-code"))
        km_panic("a coordinator's error quotes the issuer");
    if (km_oidc_check_nonce(km_arena_text(&arena, input), "n").code == KM_OK && !memchr(data, '.', size))
        km_panic("a text without a payload has a nonce");

    const km_http_request request = {.query = input};
    if (km_oidc_redirect_has_state(&request, "s") && km_oidc_parse_redirect(&request, "i", &arena, &text).code == KM_OK)
        require_text(text);
    km_saved_login login;
    if (km_saved_login_parse(input, &arena, &login).code == KM_OK && !*login.token)
        km_panic("a saved login has no token");
    return 0;
}
