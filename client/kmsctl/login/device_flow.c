// The device authorization flow of RFC 8628: the person types a code into a browser anywhere, while kmsctl polls.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/login/provider.h"
#include "common/base/clock.h"
#include "common/net/http/issuer_url.h"

enum { SLOW_DOWN_SECONDS = 5 };

static KM_RESULT ask_for_code(km_provider *provider, km_oidc_device_code *out) {
    const char *issuer = provider->role->issuer_url, *url = provider->endpoints.device_authorization;
    if (!url)
        return km_fail(KM_UNSUPPORTED, "the role's issuer offers no device codes; log in without --device");
    KM_TRY(km_issuer_url_check_named(issuer, "the issuer's device_authorization_endpoint", url));

    KM_AUTO(km_buffer) form = {0};
    KM_AUTO(km_buffer) reply = {0};
    long http_status = 0;
    km_oidc_login login;
    KM_TRY(km_provider_begin(provider, &login));
    km_oidc_put_login(&form, &login);
    KM_TRY(km_provider_post(provider, url, km_buffer_span(&form), &reply, &http_status));

    km_oidc_refusal refusal;
    km_status status = km_oidc_parse_device_code(http_status, km_buffer_span(&reply), provider->arena, out, &refusal);
    KM_TRY(km_provider_advise(status, &refusal));
    return km_issuer_url_check_named(issuer, "the issuer's verification_uri", out->url_with_code ?: out->url);
}

km_status km_provider_log_in_with_device_code(km_provider *provider, const char **id_token) {
    km_oidc_device_code code;
    KM_TRY(ask_for_code(provider, &code));
    km_cli_say("To log in, open this address on any device, and %s the code %s",
               code.url_with_code ? "confirm" : "enter", code.user_code);
    km_cli_say("  %s", code.url_with_code ? code.url_with_code : code.url);

    KM_AUTO(km_buffer) grant = {0};
    km_form_put(&grant, "grant_type", "urn:ietf:params:oauth:grant-type:device_code");
    km_form_put(&grant, "device_code", code.device_code);
    int64_t deadline_us = KM_MIN(provider->deadline_us, km_now_us() + code.lifetime_seconds * KM_US_PER_SECOND);
    km_status status = KM_SUCCESS;
    for (int64_t left_us; (left_us = deadline_us - km_now_us()) > 0;) {
        struct timespec pause = km_timespec(KM_MIN(code.interval_seconds * KM_US_PER_SECOND, left_us));
        nanosleep(&pause, NULL);
        const char *error = NULL;
        status = km_provider_redeem(provider, km_buffer_span(&grant), id_token, &error);
        if (strcmp(error, "expired_token") == 0)
            break;
        if (strcmp(error, "slow_down") == 0 || status.code == KM_UNAVAILABLE)
            code.interval_seconds += SLOW_DOWN_SECONDS;
        else if (strcmp(error, "authorization_pending") != 0)
            return status;
    }
    if (status.code == KM_UNAVAILABLE)
        return status;
    return km_fail(KM_DEADLINE, "the code was not confirmed in time; run the command again");
}
