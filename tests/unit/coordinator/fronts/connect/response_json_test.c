#include "coordinator/fronts/connect/response_json.h"

#include "common/protocol/frame.h"
#include "common/protocol/method.h"
#include "tests/support/unit.h"

TEST(past_the_limit_only_changes_and_failures_keep_their_results) {
    KM_AUTO(km_buffer) encoded = {0};
    KM_AUTO(km_buffer) json = {0};
    km_frame_put_result(&encoded, &(km_frame_result){.id = 1, .method = KM_METHOD_LIST_KEYS});
    km_frame_put_result(&encoded, &(km_frame_result){.id = 2, .method = KM_METHOD_CREATE_KEY});
    km_frame_put_result(&encoded, &(km_frame_result){.id = 3, .code = KM_DENIED, .message = km_span_of("no")});
    km_frame_put_result(&encoded, &(km_frame_result){.id = 4, .method = KM_METHOD_LIST_KEYS});
    assert_ok(km_batch_response_to_json(km_buffer_span(&encoded), 20, &json));
    assert_string_equal(km_buffer_text(&json),
                        "{\"results\":[{\"id\":\"1\",\"listKeys\":{}},{\"id\":\"2\",\"createKey\":{}},"
                        "{\"id\":\"3\",\"code\":\"CODE_PERMISSION_DENIED\",\"message\":\"no\"},"
                        "{\"id\":\"4\",\"code\":\"CODE_OUT_OF_RANGE\",\"message\":\"the batch's results are over the "
                        "limit of 20 bytes of JSON, and this call was dropped; send fewer calls\"}]}");
}

TEST(a_response_that_cannot_be_decoded_is_not_blamed_on_the_caller) {
    KM_AUTO(km_buffer) json = {0};
    assert_fails(km_response_to_json(&pb__list_keys_response__descriptor, km_span_of("\xff"), &json), KM_INTERNAL,
                 "ListKeysResponse");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(past_the_limit_only_changes_and_failures_keep_their_results),
        cmocka_unit_test(a_response_that_cannot_be_decoded_is_not_blamed_on_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
