// Transit requests over HTTP/1.1, one at a time on each connection.
#include "bench/load/connections.h"

#include <llhttp.h>
#include <stdlib.h>

#include "common/base/limits.h"
#include "common/crypto/envelope.h"
#include "common/formats/json.h"

typedef struct {
    llhttp_t parser;
    km_load_call *call; // NULL between a reply and the next request.
    km_buffer path, output;
} transit;

// What Transit calls an operation, its input and its output.
typedef struct {
    const char *verb, *input, *output;
} transit_names;

static transit_names names_of(km_op op) {
    switch (op) {
    case KM_OP_ENCRYPT:
        return (transit_names){.verb = "encrypt", .input = "plaintext", .output = "ciphertext"};
    case KM_OP_DECRYPT:
        return (transit_names){.verb = "decrypt", .input = "ciphertext", .output = "plaintext"};
    default:
        return (transit_names){.verb = "sign", .input = "input", .output = "signature"};
    }
}

km_status km_transit_request(const km_request *request, km_buffer *path, km_buffer *body) {
    transit_names names = names_of(request->op);
    km_buffer_printf(path, "/v1/transit/%s/%s", names.verb, request->key);
    km_json_begin_object(body, NULL);
    if (request->op == KM_OP_DECRYPT) {
        KM_AUTO(km_buffer) text = {0};
        KM_TRY(km_envelope_to_text(request->input, KM_BASE64, &text));
        km_json_put_string(body, names.input, km_buffer_span(&text));
    } else {
        km_json_put_base64(body, names.input, request->input);
    }
    if (request->padding == KM_PADDING_PKCS1V15)
        km_json_put_text(body, "signature_algorithm", "pkcs1v15");
    km_json_end_object(body);
    return KM_SUCCESS;
}

static KM_RESULT send_request(km_load_call *call) {
    km_load_connection *connection = call->connection;
    transit *self = connection->state;
    self->call = call;
    km_buffer_truncate(&self->path, 0);
    KM_TRY(km_transit_request(&call->sent->request, &self->path, &call->request));
    km_buffer_printf(&connection->output,
                     "POST %s HTTP/1.1\r\nHost: localhost\r\nX-Vault-Token: %s\r\nContent-Type: application/json\r\n"
                     "Content-Length: %zu\r\n\r\n",
                     km_buffer_text(&self->path), connection->endpoint->token, call->request.len);
    km_buffer_append(&connection->output, km_buffer_span(&call->request));
    return KM_SUCCESS;
}

static KM_RESULT read_output(const km_load_call *call, km_buffer *output) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *reply = NULL;
    KM_TRY(km_json_parse(km_buffer_span(&call->reply), "the reply", &arena, &reply));
    if (call->outcome != 200)
        return km_fail(KM_UNKNOWN, "HTTP status %u: %.*s", call->outcome,
                       KM_SHOW(km_json_string(km_json_first(km_json_get(reply, "errors")))));
    const km_json *data = km_json_get(reply, "data");
    km_op op = call->sent->request.op;
    const char *field = names_of(op).output;
    km_span text = km_json_string(km_json_get(data, field));
    return op == KM_OP_DECRYPT ? km_base64_decode(text, KM_BASE64, field, output)
                               : km_envelope_from_text(text, KM_BASE64, field, output);
}

static int on_body(llhttp_t *parser, const char *bytes, size_t len) {
    transit *self = parser->data;
    if (!self->call || self->call->reply.len + len > KM_MAX_FRAME_BYTES)
        return -1;
    km_buffer_append(&self->call->reply, (km_span){(const uint8_t *)bytes, len});
    return 0;
}

static int on_reply(llhttp_t *parser) {
    transit *self = parser->data;
    if (!self->call)
        return -1;
    self->call->outcome = parser->status_code;
    km_buffer_truncate(&self->output, 0);
    km_status status = read_output(self->call, &self->output);
    km_load_call_end(self->call, &status, km_buffer_span(&self->output));
    self->call = NULL;
    return 0;
}

static KM_RESULT open_connection(km_load_connection *connection) {
    static const llhttp_settings_t settings = {.on_body = on_body, .on_message_complete = on_reply};
    transit *self = KM_NEW(transit);
    connection->state = self;
    llhttp_init(&self->parser, HTTP_RESPONSE, &settings);
    self->parser.data = self;
    return KM_SUCCESS;
}

static KM_RESULT receive(km_load_connection *connection, km_span bytes) {
    transit *self = connection->state;
    llhttp_errno_t error = llhttp_execute(&self->parser, (const char *)bytes.data, bytes.len);
    return error == HPE_OK ? KM_SUCCESS : km_fail(KM_UNKNOWN, "a broken HTTP reply: %s", llhttp_errno_name(error));
}

static void close_connection(km_load_connection *connection) {
    transit *self = connection->state;
    if (self) {
        km_buffer_free(&self->path);
        km_buffer_free(&self->output);
    }
    free(self);
}

const km_load_protocol km_transit_protocol = {.calls_per_connection = 1,
                                              .alpn = "http/1.1",
                                              .open = open_connection,
                                              .send = send_request,
                                              .receive = receive,
                                              .close = close_connection};
