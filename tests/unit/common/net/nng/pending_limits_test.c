#include "common/net/nng/pending_limits.h"

#include "tests/support/unit.h"

// Meters a greeting and `count` messages, of which the last has only its head.
static km_pending_verdict meter_messages(bool on_unix_socket, unsigned count, size_t frame_bytes) {
    KM_AUTO(km_secret) frame = km_secret_new(frame_bytes);
    memset(frame.data, 0xFF, frame.len); // No prefix can look like this.
    KM_AUTO(km_buffer) stream = {0};
    km_nng_put_greeting(&stream, KM_NNG_REQUESTER);
    for (unsigned i = 1; i <= count; i++) {
        km_nng_put_head(&stream, on_unix_socket, KM_NNG_FIXED_BACKTRACE, frame_bytes);
        if (i < count)
            km_buffer_append(&stream, km_secret_span(&frame));
    }
    return km_pending_meter_add(&(km_pending_meter){.on_unix_socket = on_unix_socket}, km_buffer_span(&stream));
}

TEST(a_message_counts_in_full_once_it_is_announced) {
    for (int on_unix_socket = 0; on_unix_socket <= 1; on_unix_socket++) {
        size_t room = KM_MAX_PENDING_BYTES - KM_NNG_GREETING_BYTES - km_nng_prefix_bytes(on_unix_socket) -
                      KM_NNG_FIXED_BACKTRACE.len;
        assert_int_equal(meter_messages(on_unix_socket, 1, room), KM_PENDING_OK);
        assert_int_equal(meter_messages(on_unix_socket, 1, room + 1), KM_PENDING_TOO_MANY_BYTES);
        assert_int_equal(meter_messages(on_unix_socket, 2, room / 2), KM_PENDING_TOO_MANY_BYTES);
    }
}

TEST(small_messages_are_counted) {
    assert_int_equal(meter_messages(true, KM_MAX_PENDING_MESSAGES, 20), KM_PENDING_OK);
    assert_int_equal(meter_messages(true, KM_MAX_PENDING_MESSAGES + 1, 20), KM_PENDING_TOO_MANY_MESSAGES);
}

TEST(an_impossible_length_is_refused) {
    km_pending_meter meter = {0};
    assert_int_equal(km_pending_meter_add(&meter, km_span_of("greeting")), KM_PENDING_OK);
    assert_int_equal(km_pending_meter_add(&meter, km_span_of("GET / HTTP/1.1")), KM_PENDING_BAD_PREFIX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_counts_in_full_once_it_is_announced),
        cmocka_unit_test(small_messages_are_counted),
        cmocka_unit_test(an_impossible_length_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
