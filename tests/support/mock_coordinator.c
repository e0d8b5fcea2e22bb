#include "tests/support/mock_coordinator.h"

#include <stdio.h>

#include "common/formats/protobuf.h"
#include "common/formats/wire.h"
#include "common/protocol/data_message.h"
#include "common/protocol/frame.h"
#include "tests/support/loopback.h"

static void respond_with_token(mock_coordinator *mock, const km_frame_call *call, km_buffer *response) {
    Pb__Token token = PB__TOKEN__INIT;
    token.ttl_seconds = mock->token_ttl_seconds;
    token.expire_time = token.ttl_seconds ? km_unix_us() / KM_US_PER_SECOND + (int64_t)token.ttl_seconds : 0;
    Pb__LoginResponse login = PB__LOGIN_RESPONSE__INIT;
    login.secret = mock->token;
    login.token = &token;
    Pb__RenewSelfResponse renewal = PB__RENEW_SELF_RESPONSE__INIT;
    renewal.token = &token;
    km_pack(call->method == KM_METHOD_LOGIN ? (const void *)&login : &renewal, response);
    ++*(call->method == KM_METHOD_LOGIN ? &mock->logins : &mock->renewals);
}

static void answer(mock_coordinator *mock, km_span token, const km_frame_call *call, km_buffer *reply) {
    KM_AUTO(km_buffer) response = {0};
    km_frame_result result = {.id = call->id, .method = call->method, .message = km_span_of("refused by the mock")};
    km_data_request request = {0};
    const char *wanted = mock->token;
    uint64_t id = 0;
    if (call->idempotency_id.len >= sizeof id)
        memcpy(&id, call->idempotency_id.data, sizeof id);
    mock->idempotency_id = id;
    mock->calls++;
    if (mock->frozen)
        return;
    if (mock->full) {
        result.code = KM_UNAVAILABLE;
        result.message = km_span_of("the coordinator's client port is full");
    } else if (mock->refusals > 0) {
        mock->refusals--;
        result.code = mock->refusal;
    } else if (wanted && !km_span_is(token, wanted) && call->method != KM_METHOD_LOGIN) {
        result.code = KM_UNAUTHENTICATED;
    } else if (call->method == KM_METHOD_LOGIN || call->method == KM_METHOD_RENEW_SELF) {
        respond_with_token(mock, call, &response);
    } else if (km_data_request_decode(call->method, call->request, &request).code == KM_OK) {
        if (km_span_is(request.key, "slow"))
            return;
        km_wire_put_bytes(&response, KM_RESPONSE_OUTPUT, request.input);
    }
    result.response = km_buffer_span(&response);
    km_frame_put_result(reply, &result);
}

static void on_received(void *context, uint32_t peer, km_message *message) {
    mock_coordinator *mock = context;
    KM_AUTO(km_buffer) reply = {0};
    km_span frame = km_message_span(message), item;
    km_request_frame fields;
    km_frame_call call;
    if (km_request_frame_decode(frame, &fields).code != KM_OK || fields.protocol != KM_PROTOCOL)
        km_panic("the client sent a broken frame");
    mock->frames_with_calls += fields.call_count > 0;
    mock->pings += fields.ping;
    mock->replies_seen = fields.replies_seen;
    mock->acknowledgements += fields.call_count == 0 && !fields.ping;
    while (km_frame_next(&frame, &item) && km_frame_call_decode(item, &call).code == KM_OK)
        answer(mock, fields.token, &call, &reply);
    if (!mock->frozen && (reply.len > 0 || fields.ping)) {
        km_reply_frame_put(&reply, &(km_reply_frame){.draining = mock->draining});
        km_listener_send(mock->listener, peer, (km_span[]){km_buffer_span(&reply)}, 1);
    }
    if (mock->full)
        km_listener_drop(mock->listener, peer);
    km_message_free(&message);
}

static void on_joined(void *context, const km_peer *peer) {
    mock_coordinator *mock = context;
    mock->last_peer = peer->id;
    mock->connections++;
    mock->peers++;
}

static void on_left(void *context, uint32_t peer) {
    (void)peer;
    ((mock_coordinator *)context)->peers--;
}

void mock_coordinator_start(mock_coordinator *mock) {
    if (!mock->url[0])
        snprintf(mock->url, sizeof mock->url, "tcp://127.0.0.1:%u", test_free_port());
    km_listener_config config = {.urls = (const char *[]){mock->url, NULL}};
    assert_ok(km_listener_open(&config, &(km_link_events){on_joined, on_received, on_left, mock}, &mock->listener));
}

void mock_coordinator_stop(mock_coordinator *mock) {
    km_listener_free(&mock->listener);
}
