#include "common/net/grpc/grpc_wire.h"

#include "tests/support/unit.h"

TEST(a_message_has_the_size_that_its_prefix_says) {
    KM_AUTO(km_buffer) wire = {0};
    km_grpc_put_message(&wire, km_span_of("abc"));
    assert_memory_equal(wire.data, "\0\0\0\0\3abc", 8);
    for (size_t len = 0; len <= wire.len; len++) {
        size_t size = 99;
        assert_ok(km_grpc_message_size((km_span){wire.data, len}, 3, &size));
        assert_int_equal(size, len < KM_GRPC_PREFIX_BYTES ? 0 : 8);
    }
}

TEST(a_large_or_compressed_message_is_refused_by_its_prefix) {
    size_t size = 0;
    assert_fails(km_grpc_message_size(KM_SPAN("\0\0\0\0\4"), 3, &size), KM_BUSY, "limit of 3");
    assert_fails(km_grpc_message_size(KM_SPAN("\1\0\0\0\0"), 3, &size), KM_UNSUPPORTED, "compress");
    assert_fails(km_grpc_message_size(KM_SPAN("\2\0\0\0\0"), 3, &size), KM_INTERNAL, "flag 2");
}

TEST(timeouts_are_read_in_every_unit) {
    const struct {
        const char *text;
        int64_t us;
    } cases[] = {{"2H", 7200000000}, {"2M", 120000000}, {"2S", 2000000}, {"2m", 2000},
                 {"2u", 2},          {"1n", 1},         {"0S", 0},       {"99999999H", 359999996400000000}};
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        int64_t us = -1;
        assert_ok(km_grpc_timeout_parse(km_span_of(cases[i].text), &us));
        assert_int_equal(us, cases[i].us);
    }
}

TEST(a_malformed_timeout_is_refused) {
    const char *texts[] = {"", "S", "5", "5s", "-5S", "1.5S", "123456789S", " 5S"};
    int64_t us = 0;
    for (size_t i = 0; i < KM_COUNT(texts); i++)
        assert_fails(km_grpc_timeout_parse(km_span_of(texts[i]), &us), KM_INVALID, "grpc-timeout");
}

TEST(only_grpc_with_protobuf_is_our_content_type) {
    assert_true(km_grpc_is_content_type(km_span_of("application/grpc")));
    assert_true(km_grpc_is_content_type(km_span_of("Application/GRPC+proto; charset=utf-8")));
    assert_false(km_grpc_is_content_type(km_span_of("application/grpc+json")));
    assert_false(km_grpc_is_content_type(km_span_of("application/grpc-web")));
    assert_false(km_grpc_is_content_type(km_span_of("")));
}

TEST(status_text_cannot_break_out_of_its_header) {
    KM_AUTO(km_buffer) text = {0};
    km_grpc_put_status_text(&text, km_span_of(" 5% \xC3\xBC\r\nx "));
    assert_string_equal(km_buffer_text(&text), "%205%25 %C3%BC%0D%0Ax%20");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_has_the_size_that_its_prefix_says),
        cmocka_unit_test(a_large_or_compressed_message_is_refused_by_its_prefix),
        cmocka_unit_test(timeouts_are_read_in_every_unit),
        cmocka_unit_test(a_malformed_timeout_is_refused),
        cmocka_unit_test(only_grpc_with_protobuf_is_our_content_type),
        cmocka_unit_test(status_text_cannot_break_out_of_its_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
