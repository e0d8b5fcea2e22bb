#include "coordinator/fronts/service.h"

#include "common/net/http/http_parser.h"

const km_method *km_service_method(km_span path) {
    if (!km_span_starts_with(path, KM_SERVICE_PATH))
        return NULL;
    return km_method_by_name(km_span_from(path, strlen(KM_SERVICE_PATH)));
}

km_status km_service_bearer_token(km_span authorization, const char *what, km_span *token) {
    if (authorization.len > 0 && !km_http_is(km_span_split(&authorization, ' '), "Bearer"))
        return km_fail(KM_UNAUTHENTICATED, "%s must be 'Bearer ' and a token", what);
    *token = authorization;
    return KM_SUCCESS;
}
