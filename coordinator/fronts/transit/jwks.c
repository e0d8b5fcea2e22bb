#include "coordinator/fronts/transit/jwks.h"

#include "common/base/name.h"
#include "common/net/http/http_variants.h"

// The keys are public and no credentials are read, so a page of any origin may fetch them, and see why it cannot.
#define CORS_HEADERS "Access-Control-Allow-Origin: *\r\nAccess-Control-Expose-Headers: ETag\r\n"
#define ALLOWED_METHODS "GET, HEAD, OPTIONS"

static KM_RESULT refuse(km_exchange *exchange, unsigned status, const char *headers, const char *message) {
    km_buffer *out = km_exchange_begin_reply(exchange);
    km_json_begin_array(out, "errors");
    km_json_put_text(out, NULL, message);
    km_json_end_array(out);
    km_json_end_object(out);
    headers = km_arena_printf(&exchange->sequence.arena, KM_HTTP_NO_STORE CORS_HEADERS "%s", headers);
    return km_exchange_reply_with(exchange, status, headers, km_buffer_span(out));
}

static KM_RESULT refuse_as_missing(km_exchange *exchange) {
    return refuse(exchange, 404, "", "no key is published here");
}

static KM_RESULT send_set(km_exchange *exchange, const km_status *outcome, const void *response) {
    if (outcome->code == KM_NOT_FOUND)
        return refuse_as_missing(exchange);
    if (outcome->code == KM_DATA_LOSS)
        return refuse(exchange, 500, "", outcome->message);
    if (outcome->code == KM_BUSY)
        return refuse(exchange, 429, "Retry-After: 1\r\n", outcome->message);
    if (outcome->code != KM_OK)
        return refuse(exchange, 503, "Retry-After: 1\r\n", "the key set cannot be read now; try again shortly");

    const Pb__GetJwksResponse *set = response;
    km_arena *arena = &exchange->sequence.arena;
    km_span body = km_span_of(set->jwks);
    char tag[KM_HTTP_ETAG_SIZE];
    KM_TRY(km_http_etag(body, tag));
    const char *headers = km_arena_printf(arena, "Cache-Control: public, max-age=%u\r\nETag: %s\r\n" CORS_HEADERS,
                                          set->max_age_seconds, tag);
    return km_exchange_reply_with(exchange, km_http_client_has(exchange->request, tag) ? 304 : 200, headers, body);
}

static KM_RESULT start(km_exchange *exchange) {
    const km_http_request *request = exchange->request;
    if (km_span_is(request->method, "OPTIONS"))
        return km_exchange_reply_with(exchange, 204,
                                      CORS_HEADERS "Access-Control-Allow-Methods: " ALLOWED_METHODS "\r\n"
                                                   "Access-Control-Allow-Headers: *\r\n"
                                                   "Access-Control-Max-Age: 86400\r\n",
                                      (km_span){0});
    if (!km_span_is(request->method, "GET") && !km_span_is(request->method, "HEAD"))
        return refuse(exchange, 405, "Allow: " ALLOWED_METHODS "\r\n", "a key set can only be read");

    km_span name = km_span_from(request->path, strlen(KM_JWKS_PATH_PREFIX));
    km_span namespace = km_span_split(&name, '/');
    if (!km_name_valid(namespace) || !km_name_valid(name))
        return refuse_as_missing(exchange);

    const km_stream *stream = km_http_stream(exchange->connection);
    const km_credentials credentials = {
        .namespace = namespace, .address = km_stream_address(stream), .identity = km_stream_identity(stream)};
    km_caller_update(&exchange->sequence.caller, &credentials);
    Pb__GetJwksRequest asked = PB__GET_JWKS_REQUEST__INIT;
    asked.key = km_arena_text(&exchange->sequence.arena, name);
    km_http_discard_body(exchange->connection);
    return km_exchange_call(exchange, KM_METHOD_GET_JWKS, &asked, send_set);
}

void km_jwks_serve(km_exchange *exchange) {
    km_http_set_from_stranger(exchange->connection);
    km_status status = start(exchange);
    if (status.code != KM_OK)
        km_exchange_fail(&exchange->sequence, &status);
}
