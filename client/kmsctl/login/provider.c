#include "client/kmsctl/login/provider.h"

#include <openssl/evp.h>

#include "common/formats/encoding.h"
#include "common/net/http/issuer_url.h"
#include "common/system/process.h"

static const char *base64_url(km_provider *provider, km_span bytes) {
    KM_AUTO(km_buffer) text = {0};
    km_base64_encode(bytes, KM_BASE64_URL, &text);
    return km_arena_text(provider->arena, km_buffer_span(&text));
}

const char *km_provider_random_text(km_provider *provider) {
    uint8_t bytes[32];
    km_random(bytes, sizeof bytes);
    const char *text = base64_url(provider, KM_SPAN(bytes));
    km_wipe(bytes, sizeof bytes);
    return text;
}

static KM_RESULT from_issuer(const km_provider *provider, km_status status) {
    if (status.code == KM_OK)
        return status;
    return km_fail(status.code, "cannot ask the issuer %.80s: %s", provider->role->issuer_url, status.message);
}

// RFC 6749, section 2.3.1.
static KM_RESULT add_basic_auth(km_provider *provider) {
    KM_AUTO(km_buffer) pair = {0};
    KM_AUTO(km_buffer) header = {0};
    km_form_escape(&pair, provider->role->client_id);
    km_buffer_append_byte(&pair, ':');
    km_form_escape(&pair, provider->client_secret);
    km_buffer_append_text(&header, "Basic ");
    km_base64_encode(km_buffer_span(&pair), KM_BASE64, &header);
    return km_http_client_add_header(provider->http, "Authorization", km_buffer_span(&header));
}

km_status km_provider_discover(km_provider *provider) {
    const char *issuer = provider->role->issuer_url;
    const char *url = km_issuer_url_of_discovery(issuer, provider->arena);

    KM_AUTO(km_buffer) document = {0};
    long http_status = 0;
    KM_TRY(km_http_client_open(&(km_http_client_config){.ca_pem = provider->role->issuer_ca_pem}, &provider->http));
    KM_TRY(from_issuer(provider, km_http_client_get(provider->http, url, &document, &http_status)));
    if (http_status != 200)
        return km_fail(KM_UNAVAILABLE, "%.160s answered with the HTTP status %ld", url, http_status);
    KM_TRY(km_oidc_parse_discovery(km_buffer_span(&document), issuer, provider->arena, &provider->endpoints));
    if (!provider->endpoints.token)
        return km_fail(KM_UNSUPPORTED, "the role's issuer has no token_endpoint, so people cannot log in through it; "
                                       "give one of its tokens with --jwt-file");
    KM_TRY(km_issuer_url_check_named(issuer, "the issuer's token_endpoint", provider->endpoints.token));
    return provider->client_secret && provider->endpoints.takes_basic_auth ? add_basic_auth(provider) : KM_SUCCESS;
}

void km_provider_free(km_provider *provider) {
    km_http_client_free(&provider->http);
}

km_status km_provider_begin(km_provider *provider, km_oidc_login *out) {
    uint8_t digest[32];
    provider->code_verifier = km_provider_random_text(provider);
    if (!EVP_Q_digest(NULL, "SHA256", NULL, provider->code_verifier, strlen(provider->code_verifier), digest, NULL))
        return km_fail_openssl("hash the code verifier");
    *out = (km_oidc_login){.client_id = provider->role->client_id,
                           .scopes = provider->role->scopes,
                           .scope_count = provider->role->n_scopes,
                           .code_challenge = base64_url(provider, KM_SPAN(digest))};
    return KM_SUCCESS;
}

km_status km_provider_post(km_provider *provider, const char *url, km_span form, km_buffer *reply, long *http_status) {
    KM_AUTO(km_buffer) body = {0};
    km_buffer_append(&body, form);
    if (provider->client_secret && !provider->endpoints.takes_basic_auth)
        km_form_put(&body, "client_secret", provider->client_secret);
    return from_issuer(provider, km_http_client_post(provider->http, url, km_buffer_span(&body), reply, http_status));
}

km_status km_provider_advise(km_status status, const km_oidc_refusal *refusal) {
    if (strcmp(refusal->error, "invalid_client") != 0)
        return status;
    return km_fail(status.code, "%.190s; if its client has a secret, give --client-secret-file", status.message);
}

km_status km_provider_redeem(km_provider *provider, km_span grant_form, const char **id_token, const char **error) {
    KM_AUTO(km_buffer) form = {0};
    KM_AUTO(km_buffer) reply = {0};
    long http_status = 0;
    km_buffer_append(&form, grant_form);
    km_oidc_put_proof(&form, provider->role->client_id, provider->code_verifier);
    *error = "";
    KM_TRY(km_provider_post(provider, provider->endpoints.token, km_buffer_span(&form), &reply, &http_status));

    km_oidc_refusal refusal;
    km_status status = km_oidc_parse_tokens(http_status, km_buffer_span(&reply), provider->arena, id_token, &refusal);
    *error = refusal.error;
    return km_provider_advise(status, &refusal);
}
