// A person's login at an OpenID Connect provider, which ends with an ID token.
#pragma once

#include "common/formats/protobuf.h"
#include "common/net/http/http_client.h"
#include "common/net/http/oidc_messages.h"

typedef struct {
    km_arena *arena; // Holds every string, the ID token too.
    const Pb__DescribeLoginResponse *role;
    const char *client_secret; // NULL for a public client.
    int64_t deadline_us;       // For the person.

    km_http_client *http;
    km_oidc_endpoints endpoints;
    const char *code_verifier;
} km_provider;

// Set the first four fields, and zero the others. Free the provider even if this fails.
KM_RESULT km_provider_discover(km_provider *provider);
void km_provider_free(km_provider *provider);

// In browser_flow.c: the authorization code flow. A NULL redirect_url takes a free port of 127.0.0.1.
KM_RESULT km_provider_log_in_with_browser(km_provider *provider, const char *redirect_url, bool opens_browser,
                                          const char **id_token);
// In device_flow.c: the device authorization flow.
KM_RESULT km_provider_log_in_with_device_code(km_provider *provider, const char **id_token);

// ---- For the two flows

// 256 random bits, in characters that need no escaping.
const char *km_provider_random_text(km_provider *provider);
// Draws the PKCE verifier, and gives what both flows begin with.
KM_RESULT km_provider_begin(km_provider *provider, km_oidc_login *out);
// Posts the form, and adds the client's secret if there is one.
KM_RESULT km_provider_post(km_provider *provider, const char *url, km_span form, km_buffer *reply, long *http_status);
// Adds to the failure what the person can do about the provider's refusal, if there is anything.
KM_RESULT km_provider_advise(km_status status, const km_oidc_refusal *refusal);
// Trades a grant for the ID token. *error is the provider's code for its refusal, or "".
KM_RESULT km_provider_redeem(km_provider *provider, km_span grant_form, const char **id_token, const char **error);
