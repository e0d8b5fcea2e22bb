// What kmsctl and coordinators send to an OpenID Connect provider, and read from it and from the browser. It does no
// I/O. All strings that are returned live in the arena.
#pragma once

#include "common/base/arena.h"
#include "common/net/http/http_parser.h"

// Appends NAME=VALUE to a form or a query, after a '&' unless it is the first.
void km_form_put(km_buffer *form, const char *name, const char *value);
void km_form_escape(km_buffer *out, const char *text);

// What a login asks the provider for.
typedef struct {
    const char *client_id;
    const char *const *scopes; // "openid" is added.
    size_t scope_count;
    const char *code_challenge; // By the method S256.
} km_oidc_login;

// Appends what the browser flow and the device flow both begin with.
void km_oidc_put_login(km_buffer *form, const km_oidc_login *login);
// Where the browser goes to begin the authorization code flow.
const char *km_oidc_authorization_url(const char *endpoint, const km_oidc_login *login, const char *redirect_uri,
                                      const char *state, const char *nonce, km_arena *arena);
// The form for the token endpoint has a grant, such as this one, and then the client's proof.
void km_oidc_put_code_grant(km_buffer *form, const char *code, const char *redirect_uri);
void km_oidc_put_proof(km_buffer *form, const char *client_id, const char *code_verifier);

typedef struct {
    const char *authorization, *device_authorization, *token; // NULL if the provider lacks it. They are not checked.
    bool takes_basic_auth;                                    // For a client secret. Otherwise that goes in the form.
} km_oidc_endpoints;

KM_RESULT km_oidc_parse_discovery(km_span document, const char *issuer, km_arena *arena, km_oidc_endpoints *out);

// RFC 6749, section 5.2. Both are "" unless the provider refused. They are the provider's words, which may quote the
// request, and the failure's message holds them too.
typedef struct {
    const char *error, *description;
} km_oidc_refusal;

// RFC 8628, section 3.2.
typedef struct {
    const char *device_code, *user_code, *url;
    const char *url_with_code; // May be NULL.
    int64_t lifetime_seconds, interval_seconds;
} km_oidc_device_code;

KM_RESULT km_oidc_parse_device_code(long http_status, km_span reply, km_arena *arena, km_oidc_device_code *out,
                                    km_oidc_refusal *refusal);

KM_RESULT km_oidc_parse_tokens(long http_status, km_span reply, km_arena *arena, const char **id_token,
                               km_oidc_refusal *refusal);
// It checks neither the signature nor any other claim.
KM_RESULT km_oidc_check_nonce(const char *id_token, const char *nonce);

// Whether the browser's request answers the login that sent this state.
bool km_oidc_redirect_has_state(const km_http_request *request, const char *state);
KM_RESULT km_oidc_parse_redirect(const km_http_request *request, const char *issuer, km_arena *arena,
                                 const char **code);
