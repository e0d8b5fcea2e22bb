// An HTTP request, as the JSON API and the console read its path and headers.
#include <stdlib.h>

#include "common/net/http/http_variants.h"
#include "coordinator/fronts/connect/request.h"

enum { MAX_BODY_BYTES = 256 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO_PTR(km_http_parser) parser = km_http_parser_new(MAX_BODY_BYTES);
    const km_http_request *http = km_http_parser_feed(parser, &(km_span){data, size}).request;
    if (km_http_parser_path(parser).len > size)
        abort();
    if (!http)
        return 0;
    if (km_http_accepts_gzip(http) && km_http_header(http, "Accept-Encoding").len == 0)
        abort();
    if (km_http_client_has(http, "\"tag\"") && km_http_header(http, "If-None-Match").len == 0)
        abort();

    km_connect_request request;
    unsigned http_status = 0;
    if (km_connect_request_read(http, &request, &http_status).code != KM_OK)
        return 0;
    bool could_be_a_form = !km_http_starts_with(km_http_header(http, "Content-Type"),
                                                request.is_json ? "application/json" : "application/proto");
    if (http_status != 0 || could_be_a_form || !km_span_is(http->method, "POST") || request.timeout_ms < 0)
        abort();
    return 0;
}
