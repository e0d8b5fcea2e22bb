#include "common/net/http/http_variants.h"

#include <openssl/sha.h>
#include <stdio.h>

#include "common/formats/encoding.h"

km_status km_http_etag(km_span body, char out[KM_HTTP_ETAG_SIZE]) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!SHA256(body.data, body.len, digest))
        return km_fail_openssl("hash a response");
    char digits[sizeof digest + 1];
    km_hex_format((km_span){digest, sizeof digest / 2}, digits);
    snprintf(out, KM_HTTP_ETAG_SIZE, "\"%s\"", digits);
    return KM_SUCCESS;
}

// If-None-Match compares weakly, because a proxy that compresses the body marks its tag as weak (RFC 9110, 13.1.2).
bool km_http_client_has(const km_http_request *request, const char *tag) {
    for (km_span tags = km_http_header(request, "If-None-Match"); tags.len > 0;) {
        km_span offered = km_span_trim(km_span_split(&tags, ','));
        if (km_span_starts_with(offered, "W/"))
            offered = km_span_from(offered, 2);
        if (km_span_is(offered, tag) || km_span_is(offered, "*"))
            return true;
    }
    return false;
}

// A weight of 0, which may be written 0.000, rules a coding out (RFC 9110, 12.4.2).
static bool has_zero_weight(km_span parameter) {
    if (!km_http_starts_with(parameter, "q="))
        return false;
    for (size_t i = strlen("q="); i < parameter.len; i++)
        if (parameter.data[i] != '0' && parameter.data[i] != '.')
            return false;
    return true;
}

bool km_http_accepts_gzip(const km_http_request *request) {
    bool accepts_any = false;
    for (km_span codings = km_http_header(request, "Accept-Encoding"); codings.len > 0;) {
        km_span parameter = km_span_split(&codings, ',');
        km_span coding = km_span_trim(km_span_split(&parameter, ';'));
        bool is_allowed = !has_zero_weight(km_span_trim(parameter));
        if (km_http_is(coding, "gzip"))
            return is_allowed;
        if (km_span_is(coding, "*"))
            accepts_any = is_allowed;
    }
    return accepts_any;
}
