// Walks every row of km_key_types through its family's hooks, so that a new row or family is covered at once.
#include "common/crypto/key_family.h"

#include <openssl/core_names.h>

#include "common/crypto/envelope.h"
#include "common/crypto/import_wrap.h"
#include "common/crypto/key_der.h"
#include "common/crypto/seed_key.h"
#include "tests/support/unit.h"
#include "worker/keys/ciphers.h"
#include "worker/keys/material.h"

// The next row from this one on whose algorithm OpenSSL has. tests/slow/test_post_quantum.py runs this program on one
// that has all.
static const km_key_type *first_usable(const km_key_type *type) {
    while (type < km_key_types + km_key_type_count && !km_key_type_is_in_openssl(type))
        type++;
    return type < km_key_types + km_key_type_count ? type : NULL;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name of a new variable.
#define EACH_TYPE(type) for (const km_key_type *type = first_usable(km_key_types); type; type = first_usable(type + 1))

#define require(type, condition)                                     \
    do {                                                             \
        if (!(condition))                                            \
            FAIL("the type %s fails: %s", (type)->name, #condition); \
    } while (0)

static const uint8_t id[KM_ID_BYTES] = {1}, secret[KM_AEAD_KEY_BYTES] = {2}, nonce[KM_AEAD_NONCE_BYTES] = {3};
static km_material *materials;

// One key of each type serves all of the tests, because RSA keys are slow to generate.
static const km_material *material_of(const km_key_type *type) {
    km_material *material = &materials[type - km_key_types];
    if (material->key.len == 0)
        assert_ok(km_material_generate(type, 0, material));
    return material;
}

// The key as a worker has it: wrapped, unwrapped again and prepared.
static km_unwrapped_key unwrapped(const km_key_type *type, bool derived) {
    const km_wrapping_key wrapping_key = {.cluster_id = KM_SPAN(id), .id = KM_SPAN(id), .key = KM_SPAN(secret)};
    Pb__WrappedVersion version = PB__WRAPPED_VERSION__INIT;
    version.version_id = version.key_id = km_pb_bytes(KM_SPAN(id));
    version.type = type->name;
    version.backend = KM_SOFTWARE_BACKEND;
    version.derived = derived;
    version.is_object = type->object_only;

    KM_AUTO(km_buffer) wrapped = {0};
    assert_ok(km_wrap(&wrapping_key, &version, material_of(type), &wrapped));
    version.wrapped = km_pb_bytes(km_buffer_span(&wrapped));
    KM_AUTO(km_material) material = {0};
    assert_ok(km_unwrap(&wrapping_key, &version, &material));

    km_unwrapped_key key;
    assert_ok(km_unwrapped_key_prepare(&version, &material, &key));
    return key;
}

static void require_hooks_of_pair(const km_key_type *type) {
    const km_key_family *family = type->family;
    require(type, family->generate_pair && (family->write_jwk || !(type->uses & KM_USE_SIGN)));
    require(type, !family->read_private_key == !family->write_private_key);
    require(type, !family->read_vault_public_key == !family->read_vault_export);
    require(type, type->private_us > 0 && (type->public_us > 0 || type->uses & KM_USE_AGREE));
    if (type->uses & KM_USE_AGREE)
        require(type, family->agree);
    require(type, !family->has_parameters == !family->describe_unsupported);
    require(type, !family->signature_to_fixed == !family->signature_from_fixed);
    if (type->uses & KM_USE_ENCAPSULATE)
        require(type, family->encapsulate && family->decapsulate && type->kem_ciphertext_bytes);
    if (type->raw_public_key_bytes)
        require(type, family->pair_from_seed || type->algorithm_id.len > 0);
    if (type->uses & KM_USE_DERIVE)
        require(type, type->raw_public_key_bytes);
    if (type->uses & KM_USE_SIGN)
        require(type, family->sign && family->verify && type->max_signature_bytes);
    if (type->uses & KM_USE_ENCRYPT)
        require(type, family->encrypt && family->decrypt && type->max_plaintext_bytes);
    if (family->sign == km_key_pair_sign_digest)
        require(type, family->prepare_context && type->takes & KM_TAKES_HASH);
}

static void require_hooks_of_symmetric_key(const km_key_type *type) {
    require(type, type->family->check_key_size && !(type->uses & KM_USE_SIGN));
    if (type->uses & KM_USE_ENCRYPT)
        require(type, type->family->seal && type->family->open && type->nonce_bytes == KM_AEAD_NONCE_BYTES);
}

TEST(every_type_has_the_hooks_and_fields_that_its_abilities_need) {
    EACH_TYPE(type) {
        const km_key_family *family = type->family;
        require(type, family && !type->algorithm == !type->uses && type->key_bytes && type->memory_bytes > 0);
        if (!type->object_only)
            require(type, type->uses && type->imports_per_call > 1);
        // Transit exports every key that encrypts or signs.
        if (type->uses & (KM_USE_ENCRYPT | KM_USE_SIGN))
            require(type, family->read_vault_export && family->write_vault_export);
        if (family->read_vault_export && !type->needs_upgrade)
            require(type, family->read_vault_backup);
        if (type->uses & KM_USE_ENCRYPT)
            require(type, family->check_ciphertext && type->ciphertext_overhead_bytes);
        // Such a key is copied into km_unwrapped_key.working_key.
        if (type->uses & KM_USE_DERIVE || type->nonce_bytes)
            require(type, type->key_bytes <= sizeof(km_unwrapped_key){0}.working_key);

        if (type->is_asymmetric)
            require_hooks_of_pair(type);
        else
            require_hooks_of_symmetric_key(type);

        const km_key_type *found = NULL;
        assert_ok(km_key_type_find(km_span_of(type->name), &found));
        require(type, found == type);
    }
}

TEST(an_unknown_type_is_refused_with_the_whole_list) {
    const km_key_type *found = NULL;
    EACH_TYPE(type) {
        if (type->object_only)
            assert_fails(km_key_type_find_native(km_span_of(type->name), &found), KM_INVALID, "ed25519, hmac");
        else
            assert_fails(km_key_type_find(km_span_of("rot13"), &found), KM_INVALID,
                         strrchr(type->name, '-') ? strrchr(type->name, '-') + 1 : type->name);
    }
    km_span long_name = km_span_of("a name that is longer than any which an error would repeat");
    assert_fails(km_key_type_find(long_name, &found), KM_INVALID, "ecdsa-p256/p384/p521, ecdh-p256/p384/p521");
    assert_fails(km_key_type_find(long_name, &found), KM_INVALID, "ed25519, hmac");
}

TEST(a_symmetric_key_has_only_the_sizes_in_its_row) {
    EACH_TYPE(type) {
        if (type->is_asymmetric)
            continue;
        size_t longest = KM_MAX(type->key_bytes, type->max_key_bytes);
        require(type, material_of(type)->key.len == type->key_bytes);
        assert_ok(type->family->check_key_size(type, longest));
        assert_fails(type->family->check_key_size(type, type->key_bytes - 1), KM_INVALID, "bytes, not");
        assert_fails(type->family->check_key_size(type, longest + 1), KM_INVALID, "bytes, not");
    }
}

TEST(a_generated_key_can_be_imported_as_its_own_type_and_no_other_pair) {
    EACH_TYPE(type) {
        const km_material *material = material_of(type);
        km_span key = km_buffer_span(&material->key);
        require(type, key.len <= KM_MAX_IMPORT_MATERIAL_BYTES);
        require(type, (material->hmac_key.len == 0) == type->is_own_hmac_key);
        require(type, (material->public_key.len > 0) == type->is_asymmetric);

        EACH_TYPE(claimed) {
            KM_AUTO(km_material) imported = {0};
            km_status status = km_material_import(claimed, key, (km_span){0}, KM_IMPORT_CHECK_QUICK, &imported);
            if (claimed == type || (type->curve && claimed->bits == type->bits)) {
                assert_ok(status);
                assert_span_equal(km_buffer_span(&imported.key), key);
                assert_span_equal(km_buffer_span(&imported.public_key), km_buffer_span(&material->public_key));
            } else if (claimed->is_asymmetric) {
                require(claimed, status.code == KM_INVALID);
            }
        }
    }
}

static bool verifies(km_unwrapped_key *key, const km_signature_scheme *scheme, km_span input, km_span signature) {
    bool valid = false;
    assert_ok(key->type->family->verify(&key->pair, scheme, input, signature, &valid));
    return valid;
}

static void check_fixed_encoding(const km_key_type *type, km_span signature) {
    KM_AUTO(km_buffer) fixed = {0};
    KM_AUTO(km_buffer) again = {0};
    assert_ok(type->family->signature_to_fixed(type, signature, &fixed));
    require(type, fixed.len <= type->max_signature_bytes);
    assert_ok(type->family->signature_from_fixed(type, km_buffer_span(&fixed), &again));
    assert_span_equal(km_buffer_span(&again), signature);
}

TEST(signatures_verify_and_fit_their_row) {
    EACH_TYPE(type) {
        if (!(type->uses & KM_USE_SIGN))
            continue;
        KM_AUTO(km_unwrapped_key) key = unwrapped(type, false);
        require(type, (size_t)EVP_PKEY_get_size(key.pair.pkey) == type->max_signature_bytes);
        require(type, KM_ENVELOPE_HEADER_BYTES + type->max_signature_bytes <= km_signature_limit_bytes());

        km_signature_scheme scheme;
        assert_ok(km_signature_scheme_read(type, &(km_signature_options){0}, &scheme));
        uint8_t input[32] = {4}; // As long as a digest of the default hash.
        KM_AUTO(km_buffer) signature = {0};
        assert_ok(type->family->sign(&key.pair, &scheme, KM_SPAN(input), &signature));
        require(type, signature.len <= type->max_signature_bytes);
        require(type, verifies(&key, &scheme, KM_SPAN(input), km_buffer_span(&signature)));
        input[0] ^= 1;
        require(type, !verifies(&key, &scheme, KM_SPAN(input), km_buffer_span(&signature)));

        if (type->family->signature_to_fixed)
            check_fixed_encoding(type, km_buffer_span(&signature));
    }
}

static KM_RESULT encrypt_with(km_unwrapped_key *key, km_span associated_data, km_span plaintext, km_buffer *out) {
    if (key->type->is_asymmetric)
        return key->type->family->encrypt(&key->pair, associated_data, plaintext, out);
    KM_AUTO(km_ciphers) ciphers = {0};
    EVP_CIPHER_CTX *context = NULL;
    KM_TRY(km_ciphers_keyed(&ciphers, key, &context));
    require(key->type, (size_t)EVP_CIPHER_CTX_get_key_length(context) == key->type->key_bytes);
    return key->type->family->seal(context, nonce, associated_data, plaintext, out);
}

static KM_RESULT decrypt_with(km_unwrapped_key *key, km_span ciphertext, km_buffer *out) {
    KM_TRY(key->type->family->check_ciphertext(key->type, (km_span){0}, ciphertext));
    if (key->type->is_asymmetric)
        return key->type->family->decrypt(&key->pair, ciphertext, out);
    KM_AUTO(km_ciphers) ciphers = {0};
    EVP_CIPHER_CTX *context = NULL;
    KM_TRY(km_ciphers_keyed(&ciphers, key, &context));
    return key->type->family->open(context, (km_span){0}, ciphertext, out);
}

TEST(ciphertexts_decrypt_and_fit_their_row) {
    EACH_TYPE(type) {
        if (!(type->uses & KM_USE_ENCRYPT))
            continue;
        KM_AUTO(km_unwrapped_key) key = unwrapped(type, false);
        KM_AUTO(km_buffer) plaintext = {0};
        KM_AUTO(km_buffer) ciphertext = {0};
        KM_AUTO(km_buffer) out = {0};
        assert_ok(km_random_secret(type->max_plaintext_bytes ? type->max_plaintext_bytes : 1000, &plaintext));
        assert_ok(encrypt_with(&key, (km_span){0}, km_buffer_span(&plaintext), &ciphertext));
        require(type, ciphertext.len == plaintext.len + type->ciphertext_overhead_bytes);
        require(type, KM_ENVELOPE_HEADER_BYTES + type->ciphertext_overhead_bytes <= KM_MAX_ENVELOPE_EXTRA_BYTES);
        assert_ok(decrypt_with(&key, km_buffer_span(&ciphertext), &out));
        assert_span_equal(km_buffer_span(&out), km_buffer_span(&plaintext));

        ciphertext.data[ciphertext.len - 1] ^= 1;
        assert_fails(decrypt_with(&key, km_buffer_span(&ciphertext), &out), KM_INVALID, "decryption failed");
        km_span too_short = {ciphertext.data, type->ciphertext_overhead_bytes - 1};
        require(type, type->family->check_ciphertext(type, (km_span){0}, too_short).code == KM_INVALID);

        bool takes_associated_data = encrypt_with(&key, KM_SPAN(id), KM_SPAN(id), &out).code == KM_OK;
        require(type, takes_associated_data == ((type->takes & KM_TAKES_ASSOCIATED_DATA) != 0));
        km_buffer_append_byte(&plaintext, 0);
        bool takes_more = encrypt_with(&key, (km_span){0}, km_buffer_span(&plaintext), &out).code == KM_OK;
        require(type, takes_more == (type->max_plaintext_bytes == 0));
    }
}

// What tells two derived keys apart: a public key, or a ciphertext under a fixed nonce.
static km_buffer fingerprint_for(km_unwrapped_key *key, const char *context) {
    km_buffer out = {0};
    assert_ok(km_unwrapped_key_derive(key, km_span_of(context)));
    if (key->type->is_asymmetric)
        assert_ok(km_raw_public_key(key->type, key->pair.pkey, &out));
    else
        assert_ok(encrypt_with(key, (km_span){0}, KM_SPAN(id), &out));
    return out;
}

TEST(a_derived_key_depends_on_its_context_alone) {
    EACH_TYPE(type) {
        if (!(type->uses & KM_USE_DERIVE))
            continue;
        KM_AUTO(km_unwrapped_key) key = unwrapped(type, true);
        KM_AUTO(km_buffer) first = fingerprint_for(&key, "one");
        KM_AUTO(km_buffer) other = fingerprint_for(&key, "two");
        KM_AUTO(km_buffer) again = fingerprint_for(&key, "one");
        require(type, !km_span_equal(km_buffer_span(&first), km_buffer_span(&other)));
        require(type, km_span_equal(km_buffer_span(&first), km_buffer_span(&again)));
    }
}

TEST(a_public_key_has_its_type_its_raw_size_and_a_jwk) {
    EACH_TYPE(type) {
        if (!type->is_asymmetric)
            continue;
        km_span der = km_buffer_span(&material_of(type)->public_key);
        KM_OPENSSL(EVP_PKEY) key = NULL;
        assert_ok(km_public_key_from_der(der, &key));
        require(type, km_key_type_fits(type, key));

        if (type->raw_public_key_bytes) {
            KM_AUTO(km_buffer) raw = {0};
            assert_ok(km_raw_public_key(type, key, &raw));
            assert_span_equal(km_buffer_span(&raw), km_span_from(der, der.len - type->raw_public_key_bytes));
        }
        require(type, km_seed_key_public_type(der) == (type->algorithm_id.len > 0 ? type : NULL));
        // A description lists the PEM of each version, and must fit in a reply beside the key's chains.
        if (type->needs_upgrade)
            require(type, km_key_type_max_versions(type->name) * der.len * 2 < KM_MAX_FRAME_BYTES * 3 / 4);
        if (!type->family->write_jwk)
            continue;

        KM_AUTO(km_buffer) text = {0};
        km_json_begin_object(&text, NULL);
        assert_ok(type->family->write_jwk(type, der, &text));
        km_json_end_object(&text);
        KM_AUTO(km_arena) arena = {0};
        const km_json *jwk = NULL;
        assert_ok(km_json_parse(km_buffer_span(&text), "JWK", &arena, &jwk));
        require(type, km_json_string(km_json_get(jwk, "kty")).len > 0);
        require(type, km_span_is(km_json_string(km_json_get(jwk, "alg")), type->jws_algorithm ?: ""));
    }
}

// Writes one of the key's numbers as Vault does, if the key has it.
static void put_number(km_buffer *json, const char *name, const EVP_PKEY *key, const char *parameter) {
    KM_OPENSSL(BIGNUM) number = NULL;
    if (!key || !EVP_PKEY_get_bn_param(key, parameter, &number))
        return;
    char *digits = BN_bn2dec(number);
    km_json_put_name(json, name);
    km_buffer_append_text(json, digits);
    OPENSSL_free(digits);
}

// A version's entry in a backup has the fields of every family, and each family reads its own.
static void put_backup_entry(const EVP_PKEY *key, km_span exported, km_buffer *json) {
    km_json_begin_object(json, NULL);
    km_json_put_string(json, "key", exported);
    put_number(json, "ec_x", key, OSSL_PKEY_PARAM_EC_PUB_X);
    put_number(json, "ec_y", key, OSSL_PKEY_PARAM_EC_PUB_Y);
    put_number(json, "ec_d", key, OSSL_PKEY_PARAM_PRIV_KEY);

    km_json_begin_object(json, "rsa_key");
    put_number(json, "N", key, OSSL_PKEY_PARAM_RSA_N);
    put_number(json, "E", key, OSSL_PKEY_PARAM_RSA_E);
    put_number(json, "D", key, OSSL_PKEY_PARAM_RSA_D);
    km_json_begin_array(json, "Primes");
    put_number(json, NULL, key, OSSL_PKEY_PARAM_RSA_FACTOR1);
    put_number(json, NULL, key, OSSL_PKEY_PARAM_RSA_FACTOR2);
    km_json_end_array(json);
    km_json_end_object(json);
    km_json_end_object(json);
}

TEST(a_key_comes_back_from_both_of_vaults_forms) {
    EACH_TYPE(type) {
        if (!type->family->read_vault_export)
            continue;
        km_span material = km_buffer_span(&material_of(type)->key);
        KM_AUTO(km_buffer) exported = {0};
        KM_AUTO(km_buffer) from_export = {0};
        assert_ok(type->family->write_vault_export(type, material, &exported));
        assert_ok(type->family->read_vault_export(type, km_buffer_span(&exported), &from_export));
        require(type, km_span_equal(km_buffer_span(&from_export), material));
        assert_fails(type->family->read_vault_export(type, (km_span){0}, &from_export), KM_INVALID,
                     "no usable private key");
        if (!type->family->read_vault_backup)
            continue;

        KM_AUTO(km_unwrapped_key) key = unwrapped(type, false);
        KM_AUTO(km_buffer) text = {0};
        put_backup_entry(key.pair.pkey, km_buffer_span(&exported), &text);
        KM_AUTO(km_arena) arena = {0};
        const km_json *entry = NULL;
        assert_ok(km_json_parse(km_buffer_span(&text), "entry", &arena, &entry));
        KM_AUTO(km_buffer) from_backup = {0};
        assert_ok(type->family->read_vault_backup(type, entry, &from_backup));
        require(type, km_span_equal(km_buffer_span(&from_backup), material));

        assert_fails(type->family->read_vault_backup(type, NULL, &text), KM_INVALID, "no usable private key");
    }
}

static int allocate_materials(void **state) {
    (void)state;
    materials = calloc(km_key_type_count, sizeof *materials);
    return materials ? 0 : -1;
}

static int free_materials(void **state) {
    (void)state;
    for (size_t i = 0; i < km_key_type_count; i++)
        km_material_free(&materials[i]);
    free(materials);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_has_the_hooks_and_fields_that_its_abilities_need),
        cmocka_unit_test(an_unknown_type_is_refused_with_the_whole_list),
        cmocka_unit_test(a_symmetric_key_has_only_the_sizes_in_its_row),
        cmocka_unit_test(a_generated_key_can_be_imported_as_its_own_type_and_no_other_pair),
        cmocka_unit_test(signatures_verify_and_fit_their_row),
        cmocka_unit_test(ciphertexts_decrypt_and_fit_their_row),
        cmocka_unit_test(a_derived_key_depends_on_its_context_alone),
        cmocka_unit_test(a_public_key_has_its_type_its_raw_size_and_a_jwk),
        cmocka_unit_test(a_key_comes_back_from_both_of_vaults_forms),
    };
    return cmocka_run_group_tests(tests, allocate_materials, free_materials);
}
