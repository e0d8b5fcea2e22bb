#include "worker/keys/ciphers.h"

#include "tests/support/unit.h"

// OpenSSL keeps a context's flags when it gets another cipher, and would set the padding again for each message.
TEST(a_slot_keeps_nothing_of_its_last_cipher) {
    KM_AUTO(km_ciphers) ciphers = {0};
    const km_unwrapped_key object = {.working_key_serial = 1}, native = {.working_key_serial = 1 + KM_CIPHER_SLOTS};
    EVP_CIPHER_CTX *cbc = NULL, *gcm = NULL;
    assert_ok(km_ciphers_keyed_as(&ciphers, &object, "AES-256-CBC", &cbc));
    assert_int_equal(EVP_CIPHER_CTX_set_padding(cbc, 0), 1);

    assert_ok(km_ciphers_keyed_as(&ciphers, &native, "AES-256-GCM", &gcm));
    assert_true(gcm == cbc);
    assert_int_equal(EVP_CIPHER_CTX_test_flags(gcm, EVP_CIPH_NO_PADDING), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slot_keeps_nothing_of_its_last_cipher),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
