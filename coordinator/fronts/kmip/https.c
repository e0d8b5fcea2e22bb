#include "coordinator/fronts/kmip/https.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/kmip/ttlv_binary.h"
#include "common/kmip/ttlv_json.h"

#define BINARY_TYPE "application/octet-stream"
#define JSON_TYPE "application/json"
#define TEXT_TYPE "text/plain; charset=utf-8"

typedef struct {
    km_http_connection *http;
    km_kmip_responder *responder;
    km_kmip_form form; // Of the open request.
} connection;

static unsigned http_status_of(km_code code) {
    if (code == KM_UNAUTHENTICATED)
        return 401;
    if (km_code_retryable(code) || code == KM_DEADLINE)
        return 503;
    return code == KM_INTERNAL || code == KM_DATA_LOSS || code == KM_UNKNOWN ? 500 : 422;
}

// A payload alone is answered by a payload alone. That has no place for a failure, so the HTTP status tells it.
static void send_without_header(const connection *self, const km_kmip_answer *answer) {
    const km_ttlv *item = km_ttlv_find(answer->message, KM_TAG_BATCH_ITEM);
    KM_AUTO(km_buffer) body = {0};
    if (answer->code == KM_OK) {
        char name[64];
        snprintf(name, sizeof name, "%sResponse",
                 km_kmip_value_name(KM_TAG_OPERATION, (uint32_t)km_ttlv_find(item, KM_TAG_OPERATION)->number));
        km_ttlv_encode_json(km_ttlv_find(item, KM_TAG_RESPONSE_PAYLOAD), name, &body);
        km_http_respond(self->http, 200, JSON_TYPE, km_buffer_span(&body));
        return;
    }

    uint32_t reason = (uint32_t)km_ttlv_find(item, KM_TAG_RESULT_REASON)->number;
    km_buffer_printf(&body, "%s: ", km_kmip_value_name(KM_TAG_RESULT_REASON, reason));
    km_buffer_append(&body, km_ttlv_find(item, KM_TAG_RESULT_MESSAGE)->bytes);
    km_buffer_append_byte(&body, '\n');
    km_http_respond(self->http, http_status_of(answer->code), TEXT_TYPE, km_buffer_span(&body));
}

static void send_answer(void *state, const km_kmip_answer *answer) {
    const connection *self = state;
    if (self->form == KM_KMIP_JSON_OR_PAYLOAD && !answer->had_header) {
        send_without_header(self, answer);
        return;
    }
    KM_AUTO(km_buffer) body = {0};
    if (self->form == KM_KMIP_BINARY)
        km_ttlv_encode(answer->message, &body);
    else
        km_ttlv_encode_json(answer->message, NULL, &body);
    km_http_respond(self->http, 200, self->form == KM_KMIP_BINARY ? BINARY_TYPE : JSON_TYPE, km_buffer_span(&body));
}

static connection *connection_of(km_kmip_context *context, km_http_connection *http) {
    void **state = km_http_state(http);
    if (!*state) {
        const km_stream *stream = km_http_stream(http);
        connection *self = *state = KM_NEW(connection);
        self->http = http;
        self->responder =
            km_kmip_responder_new(context, km_stream_certificate(stream), km_stream_address(stream), send_answer, self);
    }
    return *state;
}

static void serve(connection *self, km_kmip_form form, km_span body) {
    self->form = form;
    km_kmip_responder_take(self->responder, form, body);
    km_http_discard_body(self->http);
    km_kmip_responder_run(self->responder);
}

// A page of any origin can make a browser post a form's types, or none, with the visitor's client certificate. The two
// types of KMIP would need CORS, which this port never allows. Browsers name the page's origin in every POST.
static bool may_have_any_type(const km_http_request *request) {
    return km_http_header(request, "Origin").len == 0;
}

static void on_request(void *context, km_http_connection *http, const km_http_request *request) {
    km_span type = km_http_header(request, "Content-Type");
    bool takes_payload = km_span_is(request->path, "/kmip/2_1");
    if (!takes_payload && !km_span_is(request->path, "/kmip"))
        km_http_respond(http, 404, TEXT_TYPE, km_span_of("this port serves KMIP at /kmip and /kmip/2_1\n"));
    else if (!km_span_is(request->method, "POST"))
        km_http_respond_with(http, 405, TEXT_TYPE, KM_HTTP_NO_STORE "Allow: POST\r\n",
                             km_span_of("send a KMIP request with POST\n"));
    else if (km_http_starts_with(type, BINARY_TYPE))
        serve(connection_of(context, http), KM_KMIP_BINARY, request->body);
    else if (km_http_starts_with(type, JSON_TYPE) || (takes_payload && may_have_any_type(request)))
        serve(connection_of(context, http), takes_payload ? KM_KMIP_JSON_OR_PAYLOAD : KM_KMIP_JSON, request->body);
    else
        km_http_respond(http, 422, TEXT_TYPE, km_span_of("Content-Type must be " JSON_TYPE " or " BINARY_TYPE "\n"));
}

static void on_closed(void *context, void *state) {
    (void)context;
    connection *self = state;
    km_kmip_responder_close(self->responder);
    free(self);
}

km_http_events km_kmip_https_events(km_kmip_context *context) {
    return (km_http_events){.request = on_request, .closed = on_closed, .context = context};
}
