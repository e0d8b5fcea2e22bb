#include "common/protocol/capability.h"

#include "common/formats/protobuf.h"
#include "common/protocol/method.h"
#include "tests/support/unit.h"

static km_capability capability(const char *type_name, uint32_t operation) {
    const km_key_type *type = NULL;
    assert_ok(km_key_type_find(km_span_of(type_name), &type));
    return km_capability_of(type, operation);
}

TEST(a_set_has_room_for_every_type_and_operation) {
    assert_true(km_key_type_count < KM_CAPABILITY_ROWS);
    assert_true((int)KM_METHOD_ID_LIMIT <= (int)KM_CAPABILITY_OPERATIONS);
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++)
        assert_ptr_equal(km_capability_type(km_capability_of(type, KM_METHOD_ID_LIMIT - 1)), type);
    assert_null(km_capability_type(km_capability_of(NULL, KM_METHOD_HASH)));
}

TEST(an_announcement_covers_its_own_type_and_jobs_without_one) {
    km_capability_set set = {0};
    km_capability_set_add_announced(&set, km_span_of("hmac:hmac.verify"));
    km_capability_set_add_announced(&set, km_span_of("rsa-2048:generate"));
    assert_true(km_capability_set_has(&set, capability("hmac", KM_METHOD_VERIFY_HMAC)));
    assert_true(km_capability_set_has(&set, capability("rsa-2048", PB__TASK__TASK_GENERATE)));
    assert_true(km_capability_set_has(&set, km_capability_of(NULL, KM_METHOD_VERIFY_HMAC)));
    assert_false(km_capability_set_has(&set, capability("hmac", KM_METHOD_HMAC)));
    assert_false(km_capability_set_has(&set, capability("hmac", PB__TASK__TASK_GENERATE)));
    assert_false(km_capability_set_has(&set, capability("rsa-3072", PB__TASK__TASK_GENERATE)));
}

TEST(what_only_a_newer_worker_knows_is_ignored) {
    const char *unknown[] = {"no-such-type:sign", "ed25519:no-such-operation", "ed25519:sign:more", "ed25519", ":", ""};
    km_capability_set set = {0};
    for (size_t i = 0; i < KM_COUNT(unknown); i++)
        km_capability_set_add_announced(&set, km_span_of(unknown[i]));
    assert_true(km_capability_set_is_empty(&set));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_set_has_room_for_every_type_and_operation),
        cmocka_unit_test(an_announcement_covers_its_own_type_and_jobs_without_one),
        cmocka_unit_test(what_only_a_newer_worker_knows_is_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
