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

static KM_RESULT log_in(km_exchange *exchange) {
    km_fields *fields = &exchange->fields;
    Pb__LoginRequest request = PB__LOGIN_REQUEST__INIT;
    request.jwt = km_fields_string(fields, "jwt");
    request.role_id = km_fields_string(fields, "role_id");
    request.secret_id = km_fields_string(fields, "secret_id");
    const char *role = km_fields_string(fields, "role");
    const char *certificate_role = km_fields_string(fields, "name");

    km_transit_step *next = show_login;
    if (*request.jwt) {
        request.role = role;
        if (!*role)
            km_fields_fail(fields, "missing role: the field 'role' must name the role to log in to");
    } else if (*request.role_id || *request.secret_id) {
        next = show_login_or_mistake;
    } else if (*certificate_role) {
        request.role = certificate_role;
    } else if (*role) {
        km_fields_fail(fields, "the field 'jwt' must hold a service-account token or another JWT; Keymill's other "
                               "logins are AppRole, and a certificate with its role in the field 'name'");
    } else {
        next = show_login_or_mistake;
    }
    KM_TRY(fields->status);
    return km_exchange_call(exchange, KM_METHOD_LOGIN, &request, next);
}

const km_route km_login_routes[] = {
    {.verbs = KM_VERB_WRITE, .pattern = "+/login", .start = log_in, .needs_no_token = true},
    {.verbs = KM_VERB_ANY,
     .pattern = "+/oidc/auth_url",
     .needs_no_token = true,
     .unsupported = "Vault's login through a browser; use 'kmsctl login', which gives a token for any Vault client"},
    {0},
};
