#include "coordinator/control/login/back_channel.h"

#include "common/base/log.h"
#include "common/net/http/oidc_messages.h"

#define NEEDS_PUBLIC_CLIENT "register the role's audience there as a public client, which has no client secret"

// The errors of RFC 6749, section 5.2, and one that providers add.
static const struct {
    const char *error, *advice;
} refusals[] = {
    {"invalid_grant", "the code has expired, was used before, or belongs to another login; log in again"},
    {"invalid_client", "it does not know the client, or demands a secret; " NEEDS_PUBLIC_CLIENT},
    {"unauthorized_client",
     "the client may not use the authorization code flow, or needs a secret; " NEEDS_PUBLIC_CLIENT},
    {"unsupported_grant_type", "allow the client the authorization code flow"},
    {"invalid_scope", "check the role's scopes"},
    {"invalid_request", "check the client's settings there, such as its redirect addresses"},
    {"access_denied", "ask its administrator for access to the client"},
};

// A provider's own words may quote the code, so only those of the table are passed on.
static KM_RESULT explain(const km_oidc_refusal *refusal) {
    for (size_t i = 0; i < KM_COUNT(refusals); i++) {
        if (strcmp(refusal->error, refusals[i].error) != 0)
            continue;
        // Some providers report a missing secret as invalid_request, and name it only in the description.
        bool wants_secret = strstr(refusal->description, "client_secret") != NULL;
        return km_fail(KM_DENIED, "the issuer refused the login with %s: %s", refusals[i].error,
                       wants_secret ? "it demands a client secret; " NEEDS_PUBLIC_CLIENT : refusals[i].advice);
    }
    return km_fail(KM_DENIED, "the issuer refused the login with an error that OAuth does not define; see its log");
}

km_status km_back_channel_parse_tokens(long http_status, km_span reply, km_arena *arena, const char **id_token) {
    if (http_status >= 500 || http_status == 429)
        return km_fail(KM_UNAVAILABLE, "the role's issuer answered with the HTTP status %ld; try again later",
                       http_status);
    km_oidc_refusal refusal;
    if (km_oidc_parse_tokens(http_status, reply, arena, id_token, &refusal).code == KM_OK)
        return KM_SUCCESS;
    if (*refusal.error)
        return explain(&refusal);
    if (http_status == 401)
        return km_fail(KM_DENIED, "the issuer refused the client with the HTTP status 401; " NEEDS_PUBLIC_CLIENT);
    if (http_status != 200)
        return km_fail(KM_PRECONDITION, "the issuer's token endpoint answered with the HTTP status %ld", http_status);
    return km_fail(KM_PRECONDITION, "the issuer gave no ID token; its client must be allowed the scope 'openid'");
}

// The cause can name hosts, addresses and proxies of the coordinator's network.
static KM_RESULT log_and_conceal(const km_back_channel *channel, const char *what, km_status cause) {
    km_log(KM_LOG_WARNING, "a login in a web page cannot use its issuer", "issuer", channel->stored->issuer->name,
           "step", what, "cause", cause.message);
    if (cause.code == KM_UNAVAILABLE)
        return km_fail(KM_UNAVAILABLE,
                       "the role's issuer did not answer at its %s; try again later, or see the coordinator's log",
                       what);
    return km_fail(KM_PRECONDITION, "the coordinator cannot use the %s of the role's issuer; its log says why", what);
}

static KM_RESULT open_client(km_back_channel *channel) {
    return channel->client ? KM_SUCCESS : km_discovery_open_client(channel->stored->issuer, &channel->client);
}

void km_back_channel_free(km_back_channel *channel) {
    km_http_client_free(&channel->client);
}

static KM_RESULT fetch_endpoints(km_back_channel *channel, km_code_endpoints *out) {
    KM_TRY(open_client(channel));
    km_status status = km_discovery_fetch_endpoints(channel->client, channel->stored->issuer->url, channel->arena, out);
    if (status.code == KM_UNSUPPORTED)
        return km_fail(KM_PRECONDITION, "people cannot log in through the role's issuer: %.100s", status.message);
    return status.code == KM_OK ? status : log_and_conceal(channel, "discovery document", status);
}

km_status km_back_channel_discover(km_back_channel *channel, km_code_endpoints *out) {
    km_discovered discovered = {0};
    if (!km_endpoint_cache_get(channel->cache, channel->stored, channel->arena, &discovered)) {
        discovered.status = fetch_endpoints(channel, &discovered.endpoints);
        km_endpoint_cache_put(channel->cache, channel->stored, &discovered);
    }
    KM_TRY(discovered.status);
    *out = discovered.endpoints;
    return KM_SUCCESS;
}

km_status km_back_channel_redeem(km_back_channel *channel, const char *token_endpoint, km_span form,
                                 const char **id_token) {
    KM_AUTO(km_buffer) reply = {0};
    long http_status = 0;
    KM_TRY(open_client(channel));
    km_status status = km_http_client_post(channel->client, token_endpoint, form, &reply, &http_status);
    if (status.code != KM_OK)
        return log_and_conceal(channel, "token endpoint", status);
    return km_back_channel_parse_tokens(http_status, km_buffer_span(&reply), channel->arena, id_token);
}
