#include "coordinator/access/grants.h"

#include "tests/support/unit.h"

static km_grants compile(const char *operation, const char *keys, km_arena *arena) {
    Pb__Token token = PB__TOKEN__INIT;
    Pb__Rule granted = PB__RULE__INIT, other = PB__RULE__INIT, *rules[] = {&granted, &other};
    granted.n_operations = granted.n_keys = other.n_operations = other.n_keys = 1;
    granted.operations = &operation;
    granted.keys = &keys;
    other.operations = (const char *[]){"hmac"};
    other.keys = (const char *[]){"other"};
    Pb__Policy policy = PB__POLICY__INIT, *policies[] = {&policy};
    policy.n_rules = KM_COUNT(rules);
    policy.rules = rules;
    return km_grants_compile(&token, policies, 1, arena);
}

TEST(an_operation_and_its_keys_must_come_from_one_rule) {
    KM_AUTO(km_arena) arena = {0};
    km_grants grants = compile("encrypt", "orders-*", &arena);
    assert_true(km_grants_allow_key(&grants, KM_METHOD_ENCRYPT, km_span_of("orders-eu")));
    assert_false(km_grants_allow_key(&grants, KM_METHOD_ENCRYPT, km_span_of("other")));
    assert_false(km_grants_allow_key(&grants, KM_METHOD_HMAC, km_span_of("orders-eu")));
    assert_false(km_grants_allow_key(&grants, KM_METHOD_DECRYPT, km_span_of("orders-eu")));
}

TEST(a_wrapped_data_key_is_the_lesser_grant) {
    KM_AUTO(km_arena) arena = {0};
    km_grants both = compile("datakey", "*", &arena), wrapped = compile("datakey.wrapped", "*", &arena);
    assert_true(km_grants_allow(&both, KM_WRAPPED_DATA_KEY));
    assert_true(km_grants_allow(&wrapped, KM_WRAPPED_DATA_KEY));
    assert_false(km_grants_allow(&wrapped, KM_METHOD_GENERATE_DATA_KEY));
}

TEST(a_star_in_an_operation_covers_a_family) {
    KM_AUTO(km_arena) arena = {0};
    km_grants grants = compile("key.*", "*", &arena);
    assert_true(km_grants_allow(&grants, KM_METHOD_ROTATE_KEY));
    assert_false(km_grants_allow(&grants, KM_METHOD_CREATE_TOKEN));
    assert_false(grants.admin);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_operation_and_its_keys_must_come_from_one_rule),
        cmocka_unit_test(a_wrapped_data_key_is_the_lesser_grant),
        cmocka_unit_test(a_star_in_an_operation_covers_a_family),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
