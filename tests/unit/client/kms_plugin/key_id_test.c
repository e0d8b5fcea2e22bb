#include "client/kms_plugin/key_id.h"

#include "tests/support/unit.h"

#define ID "000102030405060708090a0b0c0d0e0f"

// Every object in users' etcd carries one.
TEST(the_format_is_pinned) {
    char key_id[KM_KMS_KEY_ID_SIZE];
    km_kms_key_id_format("kubernetes", ID, 3, key_id);
    assert_string_equal(key_id, "keymill:1:kubernetes:" ID ":3");
}

TEST(the_longest_name_comes_back_whole) {
    char name[KM_MAX_NAME_BYTES + 1] = "", key_id[KM_KMS_KEY_ID_SIZE], found[KM_MAX_NAME_BYTES + 1];
    memset(name, 'k', KM_MAX_NAME_BYTES);
    km_kms_key_id_format(name, ID, UINT32_MAX, key_id);
    assert_non_null(strstr(key_id, ":4294967295"));
    assert_ok(km_kms_key_id_name(km_span_of(key_id), found));
    assert_string_equal(found, name);
}

TEST(ids_of_other_plugins_and_formats_are_refused) {
    const char *ids[] = {"", "1", "keymill:1:", "keymill:1:name", "keymill:2:name:id:1", "keymill:1:a/b:id:1"};
    char found[KM_MAX_NAME_BYTES + 1];
    for (size_t i = 0; i < KM_COUNT(ids); i++)
        assert_fails(km_kms_key_id_name(km_span_of(ids[i]), found), KM_INVALID, "not made by this plugin");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_format_is_pinned),
        cmocka_unit_test(the_longest_name_comes_back_whole),
        cmocka_unit_test(ids_of_other_plugins_and_formats_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
