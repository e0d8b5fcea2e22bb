// The routes auth/MOUNT/login.
#include "coordinator/fronts/transit/auth.h"
#include "coordinator/fronts/transit/routes.h"

static KM_RESULT show_login(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__LoginResponse *login = response;
    return km_transit_reply_with_lease(exchange, km_span_of(login->secret), login->token);
}

static KM_RESULT log_in(km_exchange *exchange, const char *role_field, const char *jwt) {
    Pb__LoginRequest request = PB__LOGIN_REQUEST__INIT;
    request.role = km_fields_string(&exchange->fields, role_field);
    request.jwt = jwt;
    if (!*request.role)
        km_fields_fail(&exchange->fields, "the field '%s' must name the role to log in to", role_field);
    KM_TRY(exchange->fields.status);
    return km_exchange_call(exchange, KM_METHOD_LOGIN, &request, show_login);
}

static KM_RESULT log_in_with_service_account(km_exchange *exchange) {
    const char *jwt = km_fields_string(&exchange->fields, "jwt");
    if (!*jwt)
        km_fields_fail(&exchange->fields, "the field 'jwt' must hold a service-account token");
    return log_in(exchange, "role", jwt);
}

static KM_RESULT log_in_with_certificate(km_exchange *exchange) {
    return log_in(exchange, "name", "");
}

const km_route km_login_routes[] = {
    {.verbs = KM_VERB_WRITE,
     .pattern = "kubernetes/login",
     .start = log_in_with_service_account,
     .needs_no_token = true},
    {.verbs = KM_VERB_WRITE, .pattern = "cert/login", .start = log_in_with_certificate, .needs_no_token = true},
    {.verbs = KM_VERB_WRITE,
     .pattern = "approle/login",
     .needs_no_token = true,
     .unsupported = "AppRole; log in with a certificate or a Kubernetes service account"},
    {0},
};
