#include "coordinator/control/login/discovery.h"

#include "common/base/utf8.h"
#include "common/formats/json.h"
#include "common/net/http/issuer_url.h"
#include "common/net/http/oidc_messages.h"

enum { REQUEST_TIMEOUT_SECONDS = 5, MAX_URL_BYTES = 2048 };

km_status km_discovery_parse(km_span document, const char *issuer_url, km_arena *arena, const char **jwks_url) {
    const km_json *root = NULL;
    KM_TRY(km_json_parse(document, "discovery document", arena, &root));
    km_span named = km_json_string(km_json_get(root, "issuer"));
    if (!km_span_is(named, issuer_url))
        return km_fail(KM_INVALID, "the discovery document names the issuer '%.*s'; the URL must be exactly that",
                       KM_SHOW(named));

    km_span location = km_json_string(km_json_get(root, "jwks_uri"));
    const char *url = km_arena_text(arena, location);
    if (location.len == 0 || location.len > MAX_URL_BYTES || strlen(url) != location.len)
        return km_fail(KM_INVALID, "the discovery document has no jwks_uri of up to %d bytes", MAX_URL_BYTES);
    KM_TRY(km_issuer_url_check_named(issuer_url, "the discovery document's jwks_uri", url));
    *jwks_url = url;
    return KM_SUCCESS;
}

static KM_RESULT get(km_http_client *client, const char *url, km_arena *arena, km_span *out) {
    KM_AUTO(km_buffer) reply = {0};
    long http_status = 0;
    km_status status = km_http_client_get(client, url, &reply, &http_status);
    if (status.code != KM_OK)
        return km_fail(status.code, "cannot fetch %.110s: %.120s", url, status.message);
    if (http_status != 200) {
        bool is_passing = http_status >= 500 || http_status == 429;
        return km_fail(is_passing ? KM_UNAVAILABLE : KM_PRECONDITION, "%.160s answered with the status %ld%s", url,
                       http_status, http_status / 100 == 3 ? ", and redirects are not followed" : "");
    }
    *out = km_arena_copy(arena, km_buffer_span(&reply));
    return KM_SUCCESS;
}

km_status km_discovery_open_client(const Pb__Issuer *issuer, km_http_client **out) {
    const km_http_client_config config = {
        .ca_pem = issuer->ca_pem, .timeout_seconds = REQUEST_TIMEOUT_SECONDS, .max_reply_bytes = KM_MAX_JWKS_BYTES};
    return km_http_client_open(&config, out);
}

km_status km_discovery_fetch(const Pb__Issuer *issuer, km_arena *arena, km_span *jwks, km_issuer_keys *keys) {
    KM_AUTO_PTR(km_http_client) client = NULL;
    KM_TRY(km_discovery_open_client(issuer, &client));

    const char *jwks_url = NULL;
    km_span document = {0}, served = {0};
    KM_TRY(get(client, km_issuer_url_of_discovery(issuer->url, arena), arena, &document));
    KM_TRY(km_discovery_parse(document, issuer->url, arena, &jwks_url));
    KM_TRY(get(client, jwks_url, arena, &served));

    km_status parsed = km_issuer_keys_parse_served(served, keys);
    if (parsed.code != KM_OK)
        return km_fail(parsed.code, "cannot use the keys at %.100s: %.120s", jwks_url, parsed.message);
    *jwks = served;
    return KM_SUCCESS;
}

// A fragment would swallow the query that is appended. Browsers read a backslash as a slash, and libcurl does not.
static KM_RESULT check_endpoint(const char *issuer_url, const char *name, const char *url) {
    if (!url)
        return km_fail(KM_UNSUPPORTED, "the discovery document has no %s", name);
    if (!km_is_word(url, MAX_URL_BYTES) || strpbrk(url, "#\\"))
        return km_fail(KM_INVALID, "%s must be up to %d bytes of ASCII, without spaces, backslashes or a fragment",
                       name, MAX_URL_BYTES);
    return km_issuer_url_check_named(issuer_url, name, url);
}

km_status km_discovery_parse_endpoints(km_span document, const char *issuer_url, km_arena *arena,
                                       km_code_endpoints *out) {
    km_oidc_endpoints named;
    KM_TRY(km_oidc_parse_discovery(document, issuer_url, arena, &named));
    KM_TRY(check_endpoint(issuer_url, "authorization_endpoint", named.authorization));
    KM_TRY(check_endpoint(issuer_url, "token_endpoint", named.token));
    *out = (km_code_endpoints){.authorization = named.authorization, .token = named.token};
    return KM_SUCCESS;
}

km_status km_discovery_fetch_endpoints(km_http_client *client, const char *issuer_url, km_arena *arena,
                                       km_code_endpoints *out) {
    km_span document = {0};
    KM_TRY(get(client, km_issuer_url_of_discovery(issuer_url, arena), arena, &document));
    return km_discovery_parse_endpoints(document, issuer_url, arena, out);
}
