#include "coordinator/fronts/connect/errors.h"

#include <ctype.h>

#include "common/formats/json.h"

unsigned km_connect_http_status(km_code code) {
    static const unsigned statuses[] = {
        [KM_INVALID] = 400,  [KM_PRECONDITION] = 400, [KM_OUT_OF_RANGE] = 400, [KM_UNAUTHENTICATED] = 401,
        [KM_DENIED] = 403,   [KM_NOT_FOUND] = 404,    [KM_EXISTS] = 409,       [KM_ABORTED] = 409,
        [KM_BUSY] = 429,     [KM_CANCELLED] = 499,    [KM_UNSUPPORTED] = 501,  [KM_UNAVAILABLE] = 503,
        [KM_DEADLINE] = 504,
    };
    return (size_t)code < KM_COUNT(statuses) && statuses[code] ? statuses[code] : 500;
}

const char *km_connect_error_headers(unsigned http_status) {
    switch (http_status) {
    case 401:
        return KM_CONNECT_HEADERS "WWW-Authenticate: Bearer\r\n";
    case 405:
        return KM_CONNECT_HEADERS "Allow: POST\r\n";
    case 415:
        return KM_CONNECT_HEADERS "Accept-Post: application/json, application/proto\r\n";
    default:
        return KM_CONNECT_HEADERS;
    }
}

void km_connect_put_error(km_buffer *out, km_code code, const char *message) {
    // The codes are gRPC's in lower case, but for the spelling of one.
    km_buffer_append_text(out, "{\"code\":\"");
    for (const char *letter = code == KM_CANCELLED ? "canceled" : km_code_name(code); *letter; letter++)
        km_buffer_append_byte(out, (uint8_t)tolower((unsigned char)*letter));
    km_buffer_append_byte(out, '"');
    km_json_put_text(out, "message", message);
    km_buffer_append_text(out, "}\n");
}

void km_connect_reword_refusal(const char *reason, km_http_refusal *refusal) {
    km_code code = KM_INVALID;
    if (refusal->status == 413 || refusal->status == 431 || refusal->status == 503) {
        code = KM_BUSY; // As over gRPC.
        refusal->status = km_connect_http_status(code);
    } else if (refusal->status == 405 || refusal->status == 505) {
        code = KM_UNSUPPORTED;
    }
    refusal->headers = km_connect_error_headers(refusal->status);
    km_connect_put_error(&refusal->body, code, reason);
}
