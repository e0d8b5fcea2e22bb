#include "common/net/http/oidc_messages.h"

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

void km_oidc_put_login(km_buffer *form, const km_oidc_login *login) {
    KM_AUTO(km_buffer) scopes = {0};
    km_buffer_append_text(&scopes, "openid");
    for (size_t i = 0; i < login->scope_count; i++)
        if (strcmp(login->scopes[i], "openid") != 0)
            km_buffer_printf(&scopes, " %s", login->scopes[i]);

    km_form_put(form, "client_id", login->client_id);
    km_form_put(form, "scope", km_buffer_text(&scopes));
    // The device flow does not define PKCE, but a provider may demand it of a client in every flow.
    km_form_put(form, "code_challenge", login->code_challenge);
    km_form_put(form, "code_challenge_method", "S256");
}

const char *km_oidc_authorization_url(const char *endpoint, const km_oidc_login *login, const char *redirect_uri,
                                      const char *state, const char *nonce, km_arena *arena) {
    KM_AUTO(km_buffer) query = {0};
    km_oidc_put_login(&query, login);
    km_form_put(&query, "response_type", "code");
    km_form_put(&query, "redirect_uri", redirect_uri);
    km_form_put(&query, "state", state);
    km_form_put(&query, "nonce", nonce);
    return km_arena_printf(arena, "%s%c%s", endpoint, strchr(endpoint, '?') ? '&' : '?', km_buffer_text(&query));
}

void km_oidc_put_code_grant(km_buffer *form, const char *code, const char *redirect_uri) {
    km_form_put(form, "grant_type", "authorization_code");
    km_form_put(form, "code", code);
    km_form_put(form, "redirect_uri", redirect_uri);
}

void km_oidc_put_proof(km_buffer *form, const char *client_id, const char *code_verifier) {
    km_form_put(form, "client_id", client_id);
    km_form_put(form, "code_verifier", code_verifier);
}

// NULL unless the member is a string that is not empty and holds no NUL.
static const char *text_of(const km_json *object, const char *name) {
    km_span text = km_json_string(km_json_get(object, name));
    return text.len > 0 && !memchr(text.data, '\0', text.len) ? (const char *)text.data : NULL;
}

static KM_RESULT refused(const char *error, const char *description) {
    return km_fail(KM_DENIED, "the issuer refused the login: %.40s%s%.110s", error, description ? ": " : "",
                   description ? description : "");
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
    *out = endpoints;
    return KM_SUCCESS;
}

static KM_RESULT parse_reply(long http_status, km_span reply, km_arena *arena, const km_json **out,
                             km_oidc_refusal *refusal) {
    *refusal = (km_oidc_refusal){"", ""};
    km_status parsed = km_json_parse(reply, "issuer's reply", arena, out);
    const char *code = parsed.code == KM_OK ? text_of(*out, "error") : NULL;
    if (code) {
        const char *description = text_of(*out, "error_description");
        *refusal = (km_oidc_refusal){code, description ? description : ""};
        return refused(code, description);
    }
    if (http_status != HTTP_OK)
        return km_fail(KM_UNAVAILABLE, "the issuer answered with the HTTP status %ld", http_status);
    return parsed;
}

static int64_t seconds_of(const km_json *object, const char *name, int64_t fallback, int64_t most) {
    int64_t seconds = 0;
    return km_json_to_i64(km_json_get(object, name), &seconds) && seconds > 0 ? KM_MIN(seconds, most) : fallback;
}

km_status km_oidc_parse_device_code(long http_status, km_span reply, km_arena *arena, km_oidc_device_code *out,
                                    km_oidc_refusal *refusal) {
    const km_json *root = NULL;
    KM_TRY(parse_reply(http_status, reply, arena, &root, refusal));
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
                               km_oidc_refusal *refusal) {
    const km_json *root = NULL;
    KM_TRY(parse_reply(http_status, reply, arena, &root, refusal));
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
        return refused(error, parameter(request, "error_description", arena));
    *code = parameter(request, "code", arena);
    return *code ? KM_SUCCESS : km_fail(KM_INVALID, "the browser came back without a code");
}
