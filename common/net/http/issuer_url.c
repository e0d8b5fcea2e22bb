#include "common/net/http/issuer_url.h"

#include "common/net/http/http_client.h"

const char *km_issuer_url_of_discovery(const char *issuer_url, km_arena *arena) {
    size_t len = strlen(issuer_url);
    const char *slash = len > 0 && issuer_url[len - 1] == '/' ? "" : "/";
    return km_arena_printf(arena, "%s%s.well-known/openid-configuration", issuer_url, slash);
}

km_status km_issuer_url_check_named(const char *issuer_url, const char *what, const char *url) {
    km_status usable = km_http_client_check_url(url);
    if (usable.code != KM_OK)
        return km_fail(KM_INVALID, "%s: %.200s", what, usable.message);
    // Otherwise a remote issuer could have its caller call the plain ports of the caller's own machine.
    if (km_span_starts_with(km_span_of(url), "http://") && !km_span_starts_with(km_span_of(issuer_url), "http://"))
        return km_fail(KM_INVALID, "%s must use https://, as the issuer does", what);
    return KM_SUCCESS;
}
