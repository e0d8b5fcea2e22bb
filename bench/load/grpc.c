// Unary gRPC calls on nghttp2, several at a time on each connection.
#include "bench/load/connections.h"

#include <nghttp2/nghttp2.h>
#include <stdio.h>

#include "common/base/limits.h"
#include "common/net/grpc/grpc_wire.h"
#include "common/protocol/data_message.h"

static KM_RESULT checked(ssize_t result) {
    return result >= 0 ? KM_SUCCESS : km_fail(KM_UNKNOWN, "HTTP/2 failed: %s", nghttp2_strerror((int)result));
}

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

static ssize_t read_request(nghttp2_session *session, int32_t stream, uint8_t *out, size_t room, uint32_t *flags,
                            nghttp2_data_source *source, void *connection) {
    (void)session, (void)stream, (void)connection;
    km_load_call *call = source->ptr;
    size_t len = KM_MIN(room, call->request.len);
    memcpy(out, call->request.data, len);
    km_buffer_consume(&call->request, len);
    if (call->request.len == 0)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)len;
}

static KM_RESULT send_request(km_load_call *call) {
    const km_request *request = &call->sent->request;
    KM_AUTO(km_buffer) message = {0};
    km_data_request fields = {.key = km_span_of(request->key), .input = request->input, .padding = request->padding};
    km_data_request_encode(&fields, &message);
    km_grpc_put_message(&call->request, km_buffer_span(&message));
    call->outcome = KM_UNKNOWN;

    char path[64], authorization[KM_MAX_TOKEN_BYTES + 8];
    snprintf(path, sizeof path, "/keymill.v1.KeymillService/%s", km_methods[request->op].name);
    snprintf(authorization, sizeof authorization, "Bearer %s", call->connection->endpoint->token);
    const nghttp2_nv headers[] = {
        header(":method", "POST"),
        header(":scheme", "http"),
        header(":authority", "localhost"),
        header(":path", path),
        header("content-type", "application/grpc"),
        header("te", "trailers"),
        header("authorization", authorization),
    };
    nghttp2_data_provider body = {.source.ptr = call, .read_callback = read_request};
    return checked(nghttp2_submit_request(call->connection->state, NULL, headers, KM_COUNT(headers), &body, call));
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_len,
                     const uint8_t *value, size_t value_len, uint8_t flags, void *connection) {
    (void)flags, (void)connection;
    km_load_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    uint64_t code = 0;
    if (call && km_span_is((km_span){name, name_len}, "grpc-status") &&
        km_span_to_u64((km_span){value, value_len}, &code) && code <= KM_UNAUTHENTICATED)
        call->outcome = (unsigned)code;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes, size_t len,
                   void *connection) {
    (void)flags, (void)connection;
    km_load_call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (!call || call->reply.len + len > KM_MAX_FRAME_BYTES)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    km_buffer_append(&call->reply, (km_span){bytes, len});
    return 0;
}

static int on_stream_end(nghttp2_session *session, int32_t stream, uint32_t error, void *connection) {
    (void)error, (void)connection;
    km_load_call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (!call)
        return 0;
    km_data_response response = {0};
    km_status status =
        call->outcome == KM_OK
            ? km_data_response_decode(km_span_from(km_buffer_span(&call->reply), KM_GRPC_PREFIX_BYTES), &response)
            : km_fail((km_code)call->outcome, "gRPC status %s", km_code_name((km_code)call->outcome));
    km_load_call_end(call, &status, response.output);
    return 0;
}

static KM_RESULT open_connection(km_load_connection *connection) {
    nghttp2_session_callbacks *callbacks = NULL;
    KM_TRY(checked(nghttp2_session_callbacks_new(&callbacks)));
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_end);
    nghttp2_session *session = NULL;
    int made = nghttp2_session_client_new(&session, callbacks, connection);
    nghttp2_session_callbacks_del(callbacks);
    KM_TRY(checked(made));
    connection->state = session;
    return checked(nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, NULL, 0));
}

static KM_RESULT receive(km_load_connection *connection, km_span bytes) {
    return checked(nghttp2_session_mem_recv(connection->state, bytes.data, bytes.len));
}

static KM_RESULT flush(km_load_connection *connection) {
    for (;;) {
        const uint8_t *bytes = NULL;
        ssize_t len = nghttp2_session_mem_send(connection->state, &bytes);
        if (len <= 0)
            return checked(len);
        km_buffer_append(&connection->output, (km_span){bytes, (size_t)len});
    }
}

static void close_connection(km_load_connection *connection) {
    nghttp2_session_del(connection->state);
}

const km_load_protocol km_grpc_protocol = {.calls_per_connection = KM_CALLS_PER_CONNECTION,
                                           .alpn = "h2",
                                           .open = open_connection,
                                           .send = send_request,
                                           .receive = receive,
                                           .flush = flush,
                                           .close = close_connection};
