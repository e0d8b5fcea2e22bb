#include "coordinator/fronts/connect/request.h"

#include "common/base/limits.h"
#include "coordinator/fronts/service.h"

// Room for the largest binary message, when its bytes are in base64.
enum { MAX_JSON_BYTES = 12 << 20, MAX_TIMEOUT_DIGITS = 10 };

enum { CONTENT_TYPE, CONTENT_ENCODING, VERSION, TIMEOUT, AUTHORIZATION, NAMESPACE, IDEMPOTENCY_ID, HEADER_COUNT };

static const char *const header_names[HEADER_COUNT] = {
    [CONTENT_TYPE] = "Content-Type",
    [CONTENT_ENCODING] = "Content-Encoding",
    [VERSION] = "Connect-Protocol-Version",
    [TIMEOUT] = "Connect-Timeout-Ms",
    [AUTHORIZATION] = "Authorization",
    [NAMESPACE] = "Keymill-Namespace",
    [IDEMPOTENCY_ID] = "Keymill-Idempotency-Id",
};

// If a misspelt Keymill-Namespace were ignored, the call would act in another namespace than its sender meant.
static KM_RESULT collect_headers(const km_http_request *http, km_span values[HEADER_COUNT]) {
    bool seen[HEADER_COUNT] = {0};
    km_span name, value;
    for (size_t index = 0; km_http_header_at(http, index, &name, &value); index++) {
        size_t known = 0;
        while (known < HEADER_COUNT && !km_http_is(name, header_names[known]))
            known++;
        if (known == HEADER_COUNT && km_http_starts_with(name, "Keymill-"))
            return km_fail(KM_INVALID, "there is no such header as '%.*s'", KM_SHOW(name));
        if (known == HEADER_COUNT)
            continue;

        if (seen[known])
            return km_fail(KM_INVALID, "the header '%s' is given twice", header_names[known]);
        seen[known] = true;
        values[known] = value;
    }
    return KM_SUCCESS;
}

// A page of another origin can send neither type without CORS, which this API never allows. So no site can make a
// visitor's browser log in with its client certificate.
static bool read_content_type(km_span value, bool *is_json) {
    km_span type = km_span_trim(km_span_split(&value, ';'));
    while (value.len > 0) {
        km_span parameter = km_span_trim(km_span_split(&value, ';'));
        bool is_utf8 = km_http_is(parameter, "charset=utf-8") || km_http_is(parameter, "charset=\"utf-8\"");
        if (km_http_starts_with(parameter, "charset=") && !is_utf8)
            return false;
    }
    *is_json = km_http_is(type, "application/json");
    return *is_json || km_http_is(type, "application/proto");
}

static KM_RESULT read_timeout(km_span value, int64_t *timeout_ms) {
    uint64_t number = 0;
    if (value.len > 0 && (value.len > MAX_TIMEOUT_DIGITS || !km_span_to_u64(value, &number) || number == 0))
        return km_fail(KM_INVALID, "Connect-Timeout-Ms must be a positive number of at most %d digits",
                       MAX_TIMEOUT_DIGITS);
    *timeout_ms = (int64_t)number;
    return KM_SUCCESS;
}

static KM_RESULT find_method(const km_http_request *http, const km_method **method, unsigned *http_status) {
    if (km_span_is(http->path, KM_SERVICE_PATH "Stream"))
        return km_fail(KM_UNSUPPORTED, "Stream is served only over gRPC; use Batch here");
    *method = km_service_method(http->path);
    if (!*method && !km_span_is(http->path, KM_SERVICE_PATH "Batch")) {
        *http_status = 404;
        return km_fail(KM_UNSUPPORTED, "this coordinator has no method '%.*s'",
                       KM_SHOW(km_span_from(http->path, strlen(KM_SERVICE_PATH))));
    }
    if (!km_span_is(http->method, "POST")) {
        *http_status = 405;
        return km_fail(KM_UNSUPPORTED, "a method is called with POST");
    }
    return KM_SUCCESS;
}

static KM_RESULT check_body(km_span body, bool is_json, km_span encoding) {
    if (encoding.len > 0 && !km_http_is(encoding, "identity"))
        return km_fail(KM_UNSUPPORTED, "the only Content-Encoding is 'identity'; turn the client's compression off");
    size_t max_bytes = is_json ? MAX_JSON_BYTES : KM_MAX_FRAME_BYTES;
    if (body.len > max_bytes)
        return km_fail(KM_BUSY, "a message of %zu bytes is over the limit of %zu", body.len, max_bytes);
    if (is_json && body.len == 0)
        return km_fail(KM_INVALID, "the request has no body; send {} for a message without fields");
    return KM_SUCCESS;
}

km_status km_connect_request_read(const km_http_request *http, km_connect_request *out, unsigned *http_status) {
    km_connect_request request = {0};
    km_span headers[HEADER_COUNT] = {0};
    KM_TRY(find_method(http, &request.method, http_status));
    KM_TRY(collect_headers(http, headers));
    if (!read_content_type(headers[CONTENT_TYPE], &request.is_json)) {
        *http_status = 415;
        return km_fail(KM_UNSUPPORTED, "Content-Type must be application/json, in UTF-8, or application/proto");
    }

    if (headers[VERSION].len > 0 && !km_span_is(headers[VERSION], "1"))
        return km_fail(KM_INVALID, "Connect-Protocol-Version must be 1");
    KM_TRY(read_timeout(headers[TIMEOUT], &request.timeout_ms));
    KM_TRY(check_body(http->body, request.is_json, headers[CONTENT_ENCODING]));
    KM_TRY(km_service_bearer_token(headers[AUTHORIZATION], "the header 'Authorization'", &request.token));
    if (!request.method && headers[IDEMPOTENCY_ID].len > 0)
        return km_fail(KM_INVALID, "in Batch each call has its own idempotency_id; drop the header");

    request.namespace = headers[NAMESPACE];
    request.idempotency_id = headers[IDEMPOTENCY_ID];
    *out = request;
    return KM_SUCCESS;
}
