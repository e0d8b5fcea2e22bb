// RSA: signatures with PSS or PKCS#1 v1.5, and encryption with OAEP and SHA-256.
#include <openssl/core_names.h>
#include <openssl/rsa.h>

#include "common/crypto/aead.h"
#include "common/crypto/families/jwk_form.h"
#include "common/crypto/families/vault_form.h"
#include "common/crypto/import_wrap.h"
#include "common/crypto/key_der.h"
#include "common/crypto/oaep.h"

KM_OPENSSL_TYPE(BN_CTX, BN_CTX_free)

// With a modulus of more than this many bits, OpenSSL neither encrypts nor verifies with a longer exponent.
enum { SMALL_MODULUS_BITS = 3072, MAX_EXPONENT_BITS = 64 };

// ---- Keys

static EVP_PKEY *generate_pair(const km_key_type *type, OSSL_LIB_CTX *library) {
    return EVP_PKEY_Q_keygen(library, NULL, type->algorithm, (size_t)type->bits);
}

static bool has_parameters(const km_key_type *type, const EVP_PKEY *key) {
    return EVP_PKEY_get_bits(key) == (int)type->bits;
}

static void describe_unsupported(const EVP_PKEY *key, km_buffer *out) {
    km_buffer_printf(out, "a %d-bit RSA private key; only 2048, 3072 and 4096 bits are supported",
                     EVP_PKEY_get_bits(key));
}

static bool read_number(const OSSL_PARAM *params, const char *name, BIGNUM **out) {
    return OSSL_PARAM_get_BN(OSSL_PARAM_locate_const(params, name), out);
}

static int check_ranges(const OSSL_PARAM *params, __attribute__((unused)) void *unused) {
    KM_OPENSSL(BN_CTX) scratch = BN_CTX_new();
    KM_OPENSSL(BIGNUM) modulus = NULL;
    KM_OPENSSL(BIGNUM) exponent = NULL;
    KM_OPENSSL(BIGNUM) product = BN_dup(BN_value_one());
    if (!scratch || !product || !read_number(params, OSSL_PKEY_PARAM_RSA_N, &modulus) ||
        !read_number(params, OSSL_PKEY_PARAM_RSA_E, &exponent) || BN_is_one(exponent))
        return false;

    for (const OSSL_PARAM *param = params; param->key; param++) {
        if (param->data_type != OSSL_PARAM_UNSIGNED_INTEGER)
            continue;
        KM_OPENSSL(BIGNUM) number = NULL;
        if (!OSSL_PARAM_get_BN(param, &number) || BN_cmp(number, modulus) > 0)
            return false;
        bool is_factor = km_span_starts_with(km_span_of(param->key), OSSL_PKEY_PARAM_RSA_FACTOR);
        if (is_factor && !BN_mul(product, product, number, scratch))
            return false;
    }

    if (OSSL_PARAM_locate_const(params, OSSL_PKEY_PARAM_RSA_D))
        return BN_cmp(product, modulus) == 0;
    return BN_num_bits(modulus) <= SMALL_MODULUS_BITS || BN_num_bits(exponent) <= MAX_EXPONENT_BITS;
}

// A good signature proves little, because OpenSSL signs again with d when the factors have given a wrong one. So a key
// with a factor of 20,000 bits would work, and take seconds each time. With an exponent of 1 it would hide nothing.
static bool has_numbers_in_range(const EVP_PKEY *key) {
    return EVP_PKEY_export(key, EVP_PKEY_KEYPAIR, check_ranges, NULL) > 0;
}

// OpenSSL's full check tests the primes, which takes fifty times as long as this.
static bool verifies_own_signature(EVP_PKEY *key) {
    static const uint8_t digest[32] = {1};
    KM_AUTO(km_buffer) signature = {0};
    size_t len = (size_t)EVP_PKEY_get_size(key);
    uint8_t *bytes = km_buffer_reserve(&signature, len);
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    return context && EVP_PKEY_sign_init(context) > 0 &&
           EVP_PKEY_sign(context, bytes, &len, digest, sizeof digest) > 0 && EVP_PKEY_verify_init(context) > 0 &&
           EVP_PKEY_verify(context, bytes, len, digest, sizeof digest) > 0;
}

// ---- Operations

static bool set_mgf1_hash(EVP_PKEY_CTX *context, const km_hash_type *hash) {
    return !hash || EVP_PKEY_CTX_set_rsa_mgf1_md_name(context, hash->algorithm, NULL) > 0;
}

static bool prepare_context(EVP_PKEY_CTX *context, km_pair_use use, const km_signature_scheme *scheme) {
    if (use == KM_PAIR_ENCRYPT || use == KM_PAIR_DECRYPT)
        return km_oaep_init(context, scheme->hash, use == KM_PAIR_ENCRYPT) && set_mgf1_hash(context, scheme->mgf1_hash);
    if (!km_key_pair_prepare_for_digests(context, use, scheme))
        return false;

    // OpenSSL's defaults are PKCS#1 v1.5, and for PSS an MGF1 with the message's hash.
    if (!scheme->pss)
        return true;
    int salt = scheme->salt_bytes == KM_ANY_SALT ? RSA_PSS_SALTLEN_AUTO : scheme->salt_bytes;
    return EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) > 0 &&
           EVP_PKEY_CTX_set_rsa_pss_saltlen(context, salt) > 0 && set_mgf1_hash(context, scheme->mgf1_hash);
}

static KM_RESULT refuse_associated_data(km_span associated_data) {
    return associated_data.len > 0 ? km_fail(KM_INVALID, "an RSA key takes no associated data") : KM_SUCCESS;
}

static KM_RESULT encrypt_oaep(km_key_pair *pair, km_span associated_data, km_span plaintext, km_buffer *out) {
    KM_TRY(refuse_associated_data(associated_data));
    const km_signature_scheme scheme = {.hash = km_hash_type_by_id(0)};
    return km_oaep_encrypt(pair, &scheme, (km_span){0}, plaintext, out);
}

static KM_RESULT check_ciphertext(const km_key_type *type, km_span associated_data, km_span ciphertext) {
    KM_TRY(refuse_associated_data(associated_data));
    return ciphertext.len == type->key_bytes ? KM_SUCCESS : km_decryption_failed();
}

static KM_RESULT decrypt_oaep(km_key_pair *pair, km_span ciphertext, km_buffer *out) {
    const km_signature_scheme scheme = {.hash = km_hash_type_by_id(0)};
    return km_oaep_decrypt(pair, &scheme, (km_span){0}, ciphertext, out);
}

// ---- Other programs' forms

// It has no "alg", because the same key serves for several paddings and hashes.
static KM_RESULT write_jwk(const km_key_type *type, km_span der, km_buffer *json) {
    (void)type;
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_public_key_from_der(der, &key));
    km_json_put_text(json, "kty", "RSA");
    KM_TRY(km_jwk_put_number(json, "n", key, OSSL_PKEY_PARAM_RSA_N, 0));
    return km_jwk_put_number(json, "e", key, OSSL_PKEY_PARAM_RSA_E, 0);
}

// The exponent for one prime: d mod (prime - 1).
static BIGNUM *crt_exponent(const BIGNUM *d, const BIGNUM *prime, BN_CTX *numbers) {
    BIGNUM *less_one = BN_CTX_get(numbers), *exponent = BN_CTX_get(numbers);
    bool done = exponent && BN_sub(less_one, prime, BN_value_one()) && BN_mod(exponent, d, less_one, numbers);
    return done ? exponent : NULL;
}

static bool collect_public_numbers(const km_key_type *type, const km_json *rsa, km_vault_numbers *to) {
    (void)type;
    return km_vault_push_number(to, OSSL_PKEY_PARAM_RSA_N, km_vault_number(to, km_json_get(rsa, "N"))) &&
           km_vault_push_number(to, OSSL_PKEY_PARAM_RSA_E, km_vault_number(to, km_json_get(rsa, "E")));
}

// Not every Vault wrote its "Precomputed" values, so they are worked out again.
static bool collect_numbers(const km_key_type *type, const km_json *entry, km_vault_numbers *to) {
    const km_json *rsa = km_json_get(entry, "rsa_key");
    const km_json *primes = km_json_get(rsa, "Primes");
    if (!km_json_is(primes, KM_JSON_ARRAY) || primes->count != 2)
        return false;

    BIGNUM *d = km_vault_number(to, km_json_get(rsa, "D"));
    BIGNUM *p = km_vault_number(to, primes->first);
    BIGNUM *q = km_vault_number(to, primes->first->next);
    BIGNUM *inverse = BN_CTX_get(to->numbers);
    if (!d || !p || !q || !inverse)
        return false;
    BN_set_flags(d, BN_FLG_CONSTTIME);
    BN_set_flags(p, BN_FLG_CONSTTIME);

    return collect_public_numbers(type, rsa, to) && km_vault_push_number(to, OSSL_PKEY_PARAM_RSA_D, d) &&
           km_vault_push_number(to, OSSL_PKEY_PARAM_RSA_FACTOR1, p) &&
           km_vault_push_number(to, OSSL_PKEY_PARAM_RSA_FACTOR2, q) &&
           km_vault_push_number(to, OSSL_PKEY_PARAM_RSA_EXPONENT1, crt_exponent(d, p, to->numbers)) &&
           km_vault_push_number(to, OSSL_PKEY_PARAM_RSA_EXPONENT2, crt_exponent(d, q, to->numbers)) &&
           km_vault_push_number(to, OSSL_PKEY_PARAM_RSA_COEFFICIENT1, BN_mod_inverse(inverse, q, p, to->numbers));
}

static KM_RESULT read_vault_backup(const km_key_type *type, const km_json *entry, km_buffer *out) {
    return km_vault_read_numbers(type, entry, collect_numbers, out);
}

// A backup has the numbers, and a description has PEM.
static KM_RESULT read_vault_public_key(const km_key_type *type, const km_json *entry, km_buffer *out) {
    const km_json *numbers = km_json_get(entry, "rsa_public_key");
    if (!km_json_is(numbers, KM_JSON_OBJECT))
        return km_vault_read_public_pem(type, entry, out);
    return km_vault_read_public_numbers(type, numbers, collect_public_numbers, out);
}

const km_key_family km_rsa_family = {
    .read_vault_backup = read_vault_backup,
    .read_vault_export = km_vault_read_pem,
    .write_vault_export = km_vault_write_pem,
    .generate_pair = generate_pair,
    .has_parameters = has_parameters,
    .describe_unsupported = describe_unsupported,
    .has_numbers_in_range = has_numbers_in_range,
    .check_pair_quickly = verifies_own_signature,
    .write_jwk = write_jwk,
    .read_vault_public_key = read_vault_public_key,
    .prepare_context = prepare_context,
    .sign = km_key_pair_sign_digest,
    .verify = km_key_pair_verify_digest,
    .encrypt = encrypt_oaep,
    .decrypt = decrypt_oaep,
    .check_ciphertext = check_ciphertext,
};
