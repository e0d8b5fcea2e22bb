// The routes auth/MOUNT/login. Keymill has no mounts for logins: any name will do, and the body's fields choose the
// method.
#include "coordinator/fronts/transit/auth.h"
#include "coordinator/fronts/transit/routes.h"

static KM_RESULT show_login(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__LoginResponse *login = response;
    return km_transit_reply_with_lease(exchange, km_span_of(login->secret), login->token);
}

// Vault answers 400 to an AppRole's wrong secret, and to a login without any credential.
static KM_RESULT show_login_or_mistake(km_exchange *exchange, const km_status *outcome, const void *response) {
    if (outcome->code == KM_UNAUTHENTICATED)
        return km_status_as(KM_INVALID, *outcome);
    return show_login(exchange, outcome, response);
}

// A page of any origin can make a browser send a POST with the visitor's client certificate, and the browser then names
// the page's origin. A PUT, or the type of JSON, would need CORS, which this route never allows.
static bool may_be_forged(const km_http_request *request) {
    return km_http_header(request, "Origin").len > 0 && km_span_is(request->method, "POST") &&
           !km_http_starts_with(km_http_header(request, "Content-Type"), "application/json") &&
           !km_http_is(km_http_header(request, "Sec-Fetch-Site"), "same-origin");
}

static KM_RESULT log_in(km_exchange *exchange) {
    km_fields *fields = &exchange->fields;
    Pb__LoginRequest request = PB__LOGIN_REQUEST__INIT;
    request.jwt = km_fields_string(fields, "jwt");
    request.role_id = km_fields_string(fields, "role_id");
    request.secret_id = km_fields_string(fields, "secret_id");
    const char *role = km_fields_string(fields, "role");
    const char *certificate_role = km_fields_string(fields, "name");

    bool is_approle = *request.role_id || *request.secret_id;
    if (*request.jwt && !*role)
        km_fields_fail(fields, "missing role: the field 'role' must name the role to log in to");
    if (*role && !*request.jwt && !is_approle && !*certificate_role)
        km_fields_fail(fields, "the field 'jwt' must hold a service-account token or another JWT; Keymill's other "
                               "logins are AppRole, and a certificate with its role in the field 'name'");
    KM_TRY(fields->status);

    if (!*request.jwt && !is_approle && may_be_forged(exchange->request))
        return km_fail(KM_DENIED, "permission denied: a page of another origin may not log in with a certificate; a "
                                  "program must leave out Origin, or send Content-Type: application/json");

    if (*request.jwt)
        request.role = role;
    else if (!is_approle)
        request.role = certificate_role;
    return km_exchange_call(exchange, KM_METHOD_LOGIN, &request, *request.role ? show_login : show_login_or_mistake);
}

const km_route km_login_routes[] = {
    {.verbs = KM_VERB_WRITE, .pattern = "+/login", .start = log_in, .needs_no_token = true},
    {.verbs = KM_VERB_ANY,
     .pattern = "+/oidc/auth_url",
     .needs_no_token = true,
     .unsupported = "Vault's login through a browser; use 'kmsctl login', which gives a token for any Vault client"},
    {0},
};
