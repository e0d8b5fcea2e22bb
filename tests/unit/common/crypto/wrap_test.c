#include "common/crypto/wrap.h"

#include "tests/support/unit.h"
#include "tests/support/worker_rig.h"

// Made from docs/formats/wrap.md with Python's cryptography package. It must open for as long as format 1 is in use.
#define GOLDEN_WRAP                                                                                                  \
    "017772617070696e672d69642d303030317477656c76652062797465736a00a58aa358f0a60361c6d36c396d87a0856f2c5bf5fbcf1fb7" \
    "f24441064d765ab6f1e37cf752a2bc5a514cd08dd365290ff5cf18b0195094dbc4628920240c89d33356d75f9356921a5b68ad19db4d71" \
    "d2e5699594d654b126b874"

// The same version as a convergent one, in format 2.
#define GOLDEN_CONVERGENT_WRAP                                                                                       \
    "027772617070696e672d69642d303030317477656c76652062797465736a00a58aa358f0a60361c6d36c396d87a0856f2c5bf5fbcf1fb7" \
    "f24441064d765ab6f1e37cf752a2bc5a514cd08dd365290ff5cf18b0195094dbc4628920240c89d33356d75f9356921a5b684c0acbb1e3" \
    "15d45884b618e893932948"

// An object of type ed25519, in format 3.
#define GOLDEN_OBJECT_WRAP                                                                                           \
    "037772617070696e672d69642d303030317477656c76652062797465736a00a5a9a91dfcd56613e2d064212ef0c9f1017c5afffed408ce" \
    "df3031081e3450a7fae4415cc06612de13b9bc5af339d4bb1581"

static km_wrapping_key golden_key(void) {
    return (km_wrapping_key){km_span_of("cluster-id-00001"), km_span_of("wrapping-id-0001"),
                             km_span_of("wrapping key of thirty-two bytes")};
}

static Pb__WrappedVersion golden_version(km_arena *arena) {
    Pb__WrappedVersion version = PB__WRAPPED_VERSION__INIT;
    version.version_id = km_pb_bytes(km_span_of("version-id-00001"));
    version.key_id = km_pb_bytes(km_span_of("key-id-000000001"));
    version.number = 7;
    version.type = "aes256-gcm96";
    version.backend = "software";
    version.exportable = true;
    version.wrapped = km_pb_bytes(rig_hex(arena, GOLDEN_WRAP));
    return version;
}

static km_code unwrap_code(km_wrapping_key key, const Pb__WrappedVersion *version) {
    KM_AUTO(km_material) material = {0};
    km_code code = km_unwrap(&key, version, &material).code;
    assert_true(code == KM_OK || material.key.len == 0);
    return code;
}

TEST(the_golden_wrap_opens) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_material) material = {0};
    km_wrapping_key key = golden_key();
    Pb__WrappedVersion version = golden_version(&arena);
    assert_ok(km_unwrap(&key, &version, &material));
    assert_true(km_span_is(km_buffer_span(&material.key), "a user key with thirty-two bytes"));
    assert_true(km_span_is(km_buffer_span(&material.hmac_key), "an HMAC key of thirty-two bytes."));
    assert_int_equal(material.public_key.len, 0);
}

TEST(every_field_and_the_cluster_are_bound) {
    KM_AUTO(km_arena) arena = {0};
    Pb__WrappedVersion changed[12];
    for (size_t i = 0; i < KM_COUNT(changed); i++)
        changed[i] = golden_version(&arena);
    changed[0].version_id = km_pb_bytes(km_span_of("version-id-00002"));
    changed[1].key_id = km_pb_bytes(km_span_of("key-id-000000002"));
    changed[2].number = 8;
    changed[3].type = "chacha20-poly1305";
    changed[4].backend = "pkcs11";
    changed[5].group = "default";
    changed[6].exportable = false;
    changed[7].derived = true;
    changed[8].backend = "soft"; // The same letters, cut elsewhere.
    changed[8].group = "ware";
    changed[9].convergent = true;
    changed[10].public_only = true;
    changed[11].is_object = true;
    for (size_t i = 0; i < KM_COUNT(changed); i++)
        assert_int_equal(unwrap_code(golden_key(), &changed[i]), KM_DATA_LOSS);
    km_wrapping_key elsewhere = golden_key();
    elsewhere.cluster_id = km_span_of("cluster-id-00002");
    Pb__WrappedVersion version = golden_version(&arena);
    assert_int_equal(unwrap_code(elsewhere, &version), KM_DATA_LOSS);
}

TEST(a_convergent_wrap_opens_as_nothing_else) {
    KM_AUTO(km_arena) arena = {0};
    Pb__WrappedVersion version = golden_version(&arena);
    version.derived = true;
    version.wrapped = km_pb_bytes(rig_hex(&arena, GOLDEN_CONVERGENT_WRAP));
    for (unsigned choice = 0; choice < 8; choice++) {
        version.convergent = (choice & 1) != 0;
        version.public_only = (choice & 2) != 0;
        version.wrapped.data[0] = choice & 4 ? KM_WRAP_FORMAT : KM_WRAP_FORMAT_FLAGGED;
        assert_int_equal(unwrap_code(golden_key(), &version), choice == 1 ? KM_OK : KM_DATA_LOSS);
    }
}

TEST(an_objects_wrap_has_a_fourth_part_and_opens_only_as_an_object) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_material) material = {0};
    km_wrapping_key key = golden_key();
    Pb__WrappedVersion version = golden_version(&arena);
    version.type = "ed25519";
    version.is_object = true;
    version.wrapped = km_pb_bytes(rig_hex(&arena, GOLDEN_OBJECT_WRAP));
    assert_ok(km_unwrap(&key, &version, &material));
    assert_true(km_span_is(km_buffer_span(&material.key), "key"));
    assert_true(km_span_is(km_material_exported(&material), "as sent"));

    version.is_object = false;
    for (unsigned format = KM_WRAP_FORMAT; format <= KM_WRAP_FORMAT_OBJECT; format++) {
        version.wrapped.data[0] = (uint8_t)format;
        assert_int_equal(unwrap_code(key, &version), KM_DATA_LOSS);
    }
}

TEST(any_flipped_bit_or_cut_is_refused) {
    KM_AUTO(km_arena) arena = {0};
    Pb__WrappedVersion version = golden_version(&arena);
    for (size_t bit = 0; bit < version.wrapped.len * 8; bit++) {
        version.wrapped.data[bit / 8] ^= 1U << bit % 8;
        assert_int_equal(unwrap_code(golden_key(), &version), KM_DATA_LOSS);
        version.wrapped.data[bit / 8] ^= 1U << bit % 8;
    }
    while (version.wrapped.len-- > 0)
        assert_int_equal(unwrap_code(golden_key(), &version), KM_DATA_LOSS);
}

TEST(unwrapping_undoes_wrapping_and_no_two_wraps_are_alike) {
    uint64_t seed = test_seed();
    KM_AUTO(km_arena) arena = {0};
    km_wrapping_key key = golden_key();
    for (int round = 0; round < 200; round++) {
        KM_AUTO(km_material) material = {0};
        KM_AUTO(km_material) opened = {0};
        KM_AUTO(km_buffer) first = {0};
        KM_AUTO(km_buffer) second = {0};
        assert_ok(km_random_secret(1 + test_random(&seed) % 2500, &material.key));
        assert_ok(km_random_secret(test_random(&seed) % 64, &material.hmac_key));
        assert_ok(km_random_secret(test_random(&seed) % 600, &material.public_key));
        Pb__WrappedVersion version = golden_version(&arena);
        assert_ok(km_wrap(&key, &version, &material, &first));
        assert_ok(km_wrap(&key, &version, &material, &second));
        assert_false(km_span_equal(km_buffer_span(&first), km_buffer_span(&second)));
        version.wrapped = km_pb_bytes(km_buffer_span(&first));
        assert_ok(km_unwrap(&key, &version, &opened));
        assert_span_equal(km_buffer_span(&opened.key), km_buffer_span(&material.key));
        assert_span_equal(km_buffer_span(&opened.hmac_key), km_buffer_span(&material.hmac_key));
        assert_span_equal(km_buffer_span(&opened.public_key), km_buffer_span(&material.public_key));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_golden_wrap_opens),
        cmocka_unit_test(every_field_and_the_cluster_are_bound),
        cmocka_unit_test(a_convergent_wrap_opens_as_nothing_else),
        cmocka_unit_test(an_objects_wrap_has_a_fourth_part_and_opens_only_as_an_object),
        cmocka_unit_test(any_flipped_bit_or_cut_is_refused),
        cmocka_unit_test(unwrapping_undoes_wrapping_and_no_two_wraps_are_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
