// What kmsctl sends to an OpenID Connect provider, and reads from it and from the browser. It does no I/O. All strings
// that are returned live in the arena.
#pragma once

#include "common/base/arena.h"
#include "common/net/http/http_parser.h"

// Appends NAME=VALUE to a form or a query, after a '&' unless it is the first.
void km_form_put(km_buffer *form, const char *name, const char *value);
void km_form_escape(km_buffer *out, const char *text);

typedef struct {
    const char *authorization, *device_authorization; // NULL if the provider lacks that flow.
    const char *token;
    bool takes_basic_auth; // For a client secret. Otherwise that goes in the form.
} km_oidc_endpoints;

KM_RESULT km_oidc_parse_discovery(km_span document, const char *issuer, km_arena *arena, km_oidc_endpoints *out);

// RFC 8628, section 3.2.
typedef struct {
    const char *device_code, *user_code, *url;
    const char *url_with_code; // May be NULL.
    int64_t lifetime_seconds, interval_seconds;
} km_oidc_device_code;

KM_RESULT km_oidc_parse_device_code(long http_status, km_span reply, km_arena *arena, km_oidc_device_code *out);

// If the provider refused, this fails and *error is its code for the refusal. Otherwise *error is "".
KM_RESULT km_oidc_parse_tokens(long http_status, km_span reply, km_arena *arena, const char **id_token,
                               const char **error);
// Only the nonce is kmsctl's to check. The coordinator checks the signature and the other claims.
KM_RESULT km_oidc_check_nonce(const char *id_token, const char *nonce);

// Whether the browser's request answers the login that sent this state.
bool km_oidc_redirect_has_state(const km_http_request *request, const char *state);
KM_RESULT km_oidc_parse_redirect(const km_http_request *request, const char *issuer, km_arena *arena,
                                 const char **code);
