#include "store/row_mac.h"

#include "common/formats/encoding.h"
#include "tests/support/unit.h"

static const char *mac_of(const char *purpose, const km_value *values, km_arena *arena) {
    uint8_t key[32], mac[KM_MAC_BYTES];
    memset(key, 7, sizeof key);
    assert_ok(km_mac_values(key, purpose, values, mac));
    return km_hex_text(KM_SPAN(mac), arena);
}

// Worked out with Python's hmac from docs/formats/database.md. If this changes, no stored row can be read.
TEST(the_encoding_is_the_documented_one) {
    KM_AUTO(km_arena) arena = {0};
    const uint8_t bytes[] = {0x00, 0xFF};
    const km_value *values =
        KM_VALUES(km_text_value("default"), km_text_value(""), km_number_value(-2), km_bytes_value(KM_SPAN(bytes)));
    assert_string_equal(mac_of("keymill row v1 keys", values, &arena),
                        "a692c4f4b89a67e9710e2c650ae82993459214c0ca22b7e6984c173f20cc7919");
}

TEST(bytes_cannot_move_from_one_column_to_the_next) {
    KM_AUTO(km_arena) arena = {0};
    assert_string_not_equal(mac_of("row", KM_VALUES(km_text_value("ab"), km_text_value("c")), &arena),
                            mac_of("row", KM_VALUES(km_text_value("a"), km_text_value("bc")), &arena));
}

TEST(nothing_is_written_without_the_clusters_keys) {
    KM_AUTO_PTR(km_store) store = NULL;
    assert_ok(km_store_open("host=/nonexistent", &store));
    assert_fails(km_row_write(store, "keys", "", KM_VALUES(km_text_value(""))), KM_UNAVAILABLE, "no worker has joined");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_encoding_is_the_documented_one),
        cmocka_unit_test(bytes_cannot_move_from_one_column_to_the_next),
        cmocka_unit_test(nothing_is_written_without_the_clusters_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
