#include "common/crypto/import_wrap.h"

#include "common/crypto/openssl.h"
#include "tests/support/unit.h"
#include "worker/keys/material.h"

enum { RSA_BYTES = 256 };

static int make_key(void **state) {
    *state = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)RSA_BYTES * 8);
    return *state ? 0 : -1;
}

static int free_key(void **state) {
    EVP_PKEY_free(*state);
    return 0;
}

static KM_RESULT unwrap(EVP_PKEY *import_key, const km_hash_type *hash, km_span wrapped, km_buffer *out) {
    KM_AUTO(km_import_unwrapper) unwrapper = {.import_key = import_key, .hash = hash};
    return km_import_unwrapper_open(&unwrapper, wrapped, out);
}

static void every_hash_and_padding_length_comes_back(void **state) {
    const size_t sizes[] = {1, 7, 8, 9, 16, 31, 32, 1217, KM_MAX_IMPORT_MATERIAL_BYTES};
    for (size_t i = 0; i < KM_COUNT(sizes); i++) {
        const km_hash_type *hash = &km_hash_types[i % km_hash_type_count];
        KM_AUTO(km_buffer) material = {0};
        KM_AUTO(km_buffer) wrapped = {0};
        KM_AUTO(km_buffer) opened = {0};
        assert_ok(km_random_secret(sizes[i], &material));
        assert_ok(km_import_wrap(*state, hash, km_buffer_span(&material), &wrapped));
        assert_int_equal(wrapped.len, RSA_BYTES + (sizes[i] + 7) / 8 * 8 + 8);
        assert_ok(unwrap(*state, hash, km_buffer_span(&wrapped), &opened));
        assert_span_equal(km_buffer_span(&opened), km_buffer_span(&material));
    }
}

static void damage_in_either_half_gets_the_same_words(void **state) {
    const km_hash_type *hash = km_hash_type_by_id(0);
    KM_AUTO(km_buffer) wrapped = {0};
    KM_AUTO(km_buffer) opened = {0};
    assert_ok(km_import_wrap(*state, hash, km_span_of("sixteen byte key"), &wrapped));
    for (size_t at = 3; at < wrapped.len; at += 11) {
        wrapped.data[at] ^= 1;
        assert_fails(unwrap(*state, hash, km_buffer_span(&wrapped), &opened), KM_INVALID, "does not unwrap");
        wrapped.data[at] ^= 1;
    }
    assert_fails(unwrap(*state, hash + 1, km_buffer_span(&wrapped), &opened), KM_INVALID, "with sha384");
    assert_fails(unwrap(*state, hash, (km_span){wrapped.data, RSA_BYTES}, &opened), KM_INVALID, "256 bytes");
    assert_int_equal(opened.len, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_hash_and_padding_length_comes_back),
        cmocka_unit_test(damage_in_either_half_gets_the_same_words),
    };
    return cmocka_run_group_tests(tests, make_key, free_key);
}
