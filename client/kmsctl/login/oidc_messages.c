#include "client/kmsctl/login/oidc_messages.h"

#include <openssl/crypto.h>

#include "common/formats/json.h"

enum { HTTP_OK = 200, DEFAULT_INTERVAL_SECONDS = 5, MAX_INTERVAL_SECONDS = 60, MAX_LIFETIME_SECONDS = 3600 };

void km_form_escape(km_buffer *out, const char *text) {
    km_http_escape(text, "-._~", out);
}

void km_form_put(km_buffer *form, const char *name, const char *value) {
    km_buffer_printf(form, "%s%s=", form->len > 0 ? "&" : "", name);
    km_form_escape(form, value);
}

// NULL unless the member is a string that is not empty.
static const char *text_of(const km_json *object, const char *name) {
    km_span text = km_json_string(km_json_get(object, name));
    return text.len > 0 ? (const char *)text.data : NULL;
}

static KM_RESULT refusal(const char *error, const char *description) {
    bool is_about_client = strcmp(error, "invalid_client") == 0;
    return km_fail(KM_DENIED, "the issuer refused the login: %.40s%s%.110s%s", error, description ? ": " : "",
                   description ? description : "",
                   is_about_client ? "; if its client has a secret, give --client-secret-file" : "");
}

km_status km_oidc_parse_discovery(km_span document, const char *issuer, km_arena *arena, km_oidc_endpoints *out) {
    const km_json *root = NULL;
    KM_TRY(km_json_parse(document, "issuer's discovery document", arena, &root));
    km_span named = km_json_string(km_json_get(root, "issuer"));
    if (!km_span_is(named, issuer))
        return km_fail(KM_INVALID, "the discovery document is of another issuer, '%.*s'", KM_SHOW(named));

    const km_json *methods = km_json_get(root, "token_endpoint_auth_methods_supported");
    km_oidc_endpoints endpoints = {.authorization = text_of(root, "authorization_endpoint"),
                                   .device_authorization = text_of(root, "device_authorization_endpoint"),
                                   .token = text_of(root, "token_endpoint"),
                                   .takes_basic_auth = !methods};
    KM_JSON_EACH(method, methods) {
        if (km_span_is(km_json_string(method), "client_secret_basic"))
            endpoints.takes_basic_auth = true;
    }
    if (!endpoints.token)
        return km_fail(KM_UNSUPPORTED, "the role's issuer has no token_endpoint, so people cannot log in through it; "
                                       "give one of its tokens with --jwt-file");
    *out = endpoints;
    return KM_SUCCESS;
}

static KM_RESULT parse_reply(long http_status, km_span reply, km_arena *arena, const km_json **out,
                             const char **error) {
    *error = "";
    km_status parsed = km_json_parse(reply, "issuer's reply", arena, out);
    const char *code = parsed.code == KM_OK ? text_of(*out, "error") : NULL;
    if (code) {
        *error = code;
        return refusal(code, text_of(*out, "error_description"));
    }
    if (http_status != HTTP_OK)
        return km_fail(KM_UNAVAILABLE, "the issuer answered with the HTTP status %ld", http_status);
    return parsed;
}

static int64_t seconds_of(const km_json *object, const char *name, int64_t fallback, int64_t most) {
    int64_t seconds = 0;
    return km_json_to_i64(km_json_get(object, name), &seconds) && seconds > 0 ? KM_MIN(seconds, most) : fallback;
}

km_status km_oidc_parse_device_code(long http_status, km_span reply, km_arena *arena, km_oidc_device_code *out) {
    const km_json *root = NULL;
    const char *error = NULL;
    KM_TRY(parse_reply(http_status, reply, arena, &root, &error));
    km_oidc_device_code code = {
        .device_code = text_of(root, "device_code"),
        .user_code = text_of(root, "user_code"),
        .url = text_of(root, "verification_uri"),
        .url_with_code = text_of(root, "verification_uri_complete"),
        .lifetime_seconds = seconds_of(root, "expires_in", MAX_LIFETIME_SECONDS, MAX_LIFETIME_SECONDS),
        .interval_seconds = seconds_of(root, "interval", DEFAULT_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS)};
    if (!code.url) // Google's name for it.
        code.url = text_of(root, "verification_url");
    if (!code.device_code || !code.user_code || !code.url)
        return km_fail(KM_INVALID, "the issuer's reply lacks device_code, user_code or verification_uri");
    *out = code;
    return KM_SUCCESS;
}

km_status km_oidc_parse_tokens(long http_status, km_span reply, km_arena *arena, const char **id_token,
                               const char **error) {
    const km_json *root = NULL;
    KM_TRY(parse_reply(http_status, reply, arena, &root, error));
    *id_token = text_of(root, "id_token");
    if (!*id_token)
        return km_fail(KM_INVALID, "the issuer gave no ID token; its client must be allowed the scope 'openid'");
    return KM_SUCCESS;
}

static bool is_same_secret(km_span given, const char *expected) {
    return given.len == strlen(expected) && CRYPTO_memcmp(given.data, expected, given.len) == 0;
}

km_status km_oidc_check_nonce(const char *id_token, const char *nonce) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) payload = {0};
    const km_json *claims = NULL;
    km_span parts = km_span_of(id_token);
    km_span_split(&parts, '.');
    KM_TRY(km_base64_decode(km_span_split(&parts, '.'), KM_BASE64_URL, "ID token", &payload));
    KM_TRY(km_json_parse(km_buffer_span(&payload), "ID token", &arena, &claims));
    if (!is_same_secret(km_json_string(km_json_get(claims, "nonce")), nonce))
        return km_fail(KM_DENIED, "the ID token has another nonce, so it was not made for this login");
    return KM_SUCCESS;
}

bool km_oidc_redirect_has_state(const km_http_request *request, const char *state) {
    return is_same_secret(km_http_query(request, "state"), state);
}

// NULL if it is missing, empty or broken.
static const char *parameter(const km_http_request *request, const char *name, km_arena *arena) {
    km_span escaped = km_http_query(request, name);
    char *text = km_arena_text(arena, escaped);
    if (escaped.len == 0 || !km_http_unescape((uint8_t *)text, &escaped.len, true))
        return NULL;
    text[escaped.len] = '\0';
    return text;
}

km_status km_oidc_parse_redirect(const km_http_request *request, const char *issuer, km_arena *arena,
                                 const char **code) {
    const char *sender = parameter(request, "iss", arena), *error = parameter(request, "error", arena);
    if (sender && strcmp(sender, issuer) != 0) // RFC 9207.
        return km_fail(KM_DENIED, "the browser came back from another issuer, '%.128s'", sender);
    if (error)
        return refusal(error, parameter(request, "error_description", arena));
    *code = parameter(request, "code", arena);
    return *code ? KM_SUCCESS : km_fail(KM_INVALID, "the browser came back without a code");
}
