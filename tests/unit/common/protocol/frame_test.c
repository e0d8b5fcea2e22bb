#include "common/protocol/frame.h"

#include "common/base/limits.h"
#include "common/formats/protobuf.h"
#include "common/protocol/method.h"
#include "tests/support/unit.h"

static void put_example(km_buffer *frame) {
    km_request_frame_put(frame,
                         &(km_request_frame){.protocol = KM_PROTOCOL, .token = km_span_of("t"), .replies_seen = 9});
    km_frame_put_call(frame, &(km_frame_call){.id = UINT64_MAX,
                                              .method = KM_METHOD_ENCRYPT,
                                              .timeout_ms = 250,
                                              .request = km_span_of("\x0a\x01k")});
}

TEST(protobuf_c_reads_a_request_frame) {
    KM_AUTO(km_buffer) frame = {0};
    KM_AUTO(km_arena) arena = {0};
    put_example(&frame);
    Pb__RequestFrame *message = NULL;
    assert_ok(km_unpack_strict(&pb__request_frame__descriptor, km_buffer_span(&frame), &arena, &message));
    assert_string_equal(message->token, "t");
    assert_int_equal(message->replies_seen, 9);
    assert_true(message->calls[0]->id == UINT64_MAX);
    assert_int_equal(message->calls[0]->timeout_ms, 250);
    assert_string_equal(message->calls[0]->encrypt->key, "k");
}

TEST(a_result_is_written_as_protobuf_reads_it) {
    KM_AUTO(km_buffer) frame = {0};
    km_frame_result result = {.id = 7, .method = KM_METHOD_DECRYPT, .response = km_span_of("\x0a\x02hi")};
    km_frame_put_result(&frame, &result);
    KM_AUTO(km_arena) arena = {0};
    Pb__ReplyFrame *message = NULL;
    assert_ok(km_unpack_strict(&pb__reply_frame__descriptor, km_buffer_span(&frame), &arena, &message));
    assert_true(km_span_is(km_pb_span(message->results[0]->decrypt->plaintext), "hi"));
}

TEST(a_frame_that_is_cut_yields_no_call) {
    KM_AUTO(km_buffer) frame = {0};
    put_example(&frame);
    for (size_t len = 0; len < frame.len; len++) {
        km_request_frame fields;
        assert_true(km_request_frame_decode((km_span){frame.data, len}, &fields).code != KM_OK ||
                    fields.call_count == 0);
    }
}

TEST(a_call_with_two_requests_is_refused_by_its_id) {
    km_frame_call call;
    assert_fails(km_frame_call_decode((km_span){(const uint8_t *)"\x08\x05\x82\x01\x00\x8a\x01\x00", 8}, &call),
                 KM_INVALID, "one request");
    assert_int_equal(call.id, 5);
}

TEST(too_many_calls_are_refused) {
    KM_AUTO(km_buffer) frame = {0};
    km_request_frame fields;
    for (int i = 0; i <= KM_MAX_FRAME_CALLS; i++)
        km_frame_put_call(&frame, &(km_frame_call){.method = KM_METHOD_HASH});
    assert_fails(km_request_frame_decode(km_buffer_span(&frame), &fields), KM_INVALID, "limit");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(protobuf_c_reads_a_request_frame),
        cmocka_unit_test(a_result_is_written_as_protobuf_reads_it),
        cmocka_unit_test(a_frame_that_is_cut_yields_no_call),
        cmocka_unit_test(a_call_with_two_requests_is_refused_by_its_id),
        cmocka_unit_test(too_many_calls_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
