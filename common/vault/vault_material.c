#include "common/vault/vault_material.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>

#include "common/crypto/key_der.h"

KM_OPENSSL_TYPE(BN_CTX, BN_CTX_free)
KM_OPENSSL_TYPE(OSSL_PARAM, OSSL_PARAM_free)
KM_OPENSSL_TYPE(OSSL_PARAM_BLD, OSSL_PARAM_BLD_free)

enum { ED25519_BYTES = 32, MAX_DIGITS = 1240, MAX_COORDINATE_BYTES = 66 };

static KM_RESULT no_private_key(void) {
    ERR_clear_error();
    return km_fail(KM_INVALID, "it holds no usable private key");
}

// Vault writes big numbers as bare JSON integers. NULL unless this is a positive one. The context wipes it.
static BIGNUM *big_number(const km_json *value, BN_CTX *numbers) {
    BIGNUM *number = BN_CTX_get(numbers);
    if (!number || !km_json_is(value, KM_JSON_NUMBER) || value->text.len > MAX_DIGITS ||
        BN_dec2bn(&number, (const char *)value->text.data) != (int)value->text.len)
        return NULL;
    return BN_is_negative(number) || BN_is_zero(number) ? NULL : number;
}

static bool push(OSSL_PARAM_BLD *builder, const char *name, const BIGNUM *number) {
    return number && OSSL_PARAM_BLD_push_BN(builder, name, number) == 1;
}

// The exponent for one prime: d mod (prime - 1).
static BIGNUM *crt_exponent(const BIGNUM *d, const BIGNUM *prime, BN_CTX *numbers) {
    BIGNUM *less_one = BN_CTX_get(numbers), *exponent = BN_CTX_get(numbers);
    bool done = exponent && BN_sub(less_one, prime, BN_value_one()) && BN_mod(exponent, d, less_one, numbers);
    return done ? exponent : NULL;
}

// Not every Vault wrote its "Precomputed" values, so they are worked out again.
static bool push_rsa(OSSL_PARAM_BLD *builder, const km_json *rsa, BN_CTX *numbers) {
    const km_json *primes = km_json_get(rsa, "Primes");
    if (!km_json_is(primes, KM_JSON_ARRAY) || primes->count != 2)
        return false;
    BIGNUM *d = big_number(km_json_get(rsa, "D"), numbers), *inverse = BN_CTX_get(numbers);
    BIGNUM *p = big_number(primes->first, numbers), *q = big_number(primes->first->next, numbers);
    if (!d || !inverse || !p || !q)
        return false;
    BN_set_flags(d, BN_FLG_CONSTTIME);
    BN_set_flags(p, BN_FLG_CONSTTIME);
    return push(builder, OSSL_PKEY_PARAM_RSA_N, big_number(km_json_get(rsa, "N"), numbers)) &&
           push(builder, OSSL_PKEY_PARAM_RSA_E, big_number(km_json_get(rsa, "E"), numbers)) &&
           push(builder, OSSL_PKEY_PARAM_RSA_D, d) && push(builder, OSSL_PKEY_PARAM_RSA_FACTOR1, p) &&
           push(builder, OSSL_PKEY_PARAM_RSA_FACTOR2, q) &&
           push(builder, OSSL_PKEY_PARAM_RSA_EXPONENT1, crt_exponent(d, p, numbers)) &&
           push(builder, OSSL_PKEY_PARAM_RSA_EXPONENT2, crt_exponent(d, q, numbers)) &&
           push(builder, OSSL_PKEY_PARAM_RSA_COEFFICIENT1, BN_mod_inverse(inverse, q, p, numbers));
}

// The builder borrows `point`.
static bool push_ecdsa(OSSL_PARAM_BLD *builder, const km_key_type *type, const km_json *entry, BN_CTX *numbers,
                       uint8_t point[1 + 2 * MAX_COORDINATE_BYTES]) {
    const BIGNUM *x = big_number(km_json_get(entry, "ec_x"), numbers);
    const BIGNUM *y = big_number(km_json_get(entry, "ec_y"), numbers);
    int width = (int)(type->bits + 7) / 8;
    point[0] = POINT_CONVERSION_UNCOMPRESSED;
    return x && y && BN_bn2binpad(x, point + 1, width) == width && BN_bn2binpad(y, point + 1 + width, width) == width &&
           OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, type->curve, 0) == 1 &&
           OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point, 1 + 2 * (size_t)width) == 1 &&
           push(builder, OSSL_PKEY_PARAM_PRIV_KEY, big_number(km_json_get(entry, "ec_d"), numbers));
}

static KM_RESULT append_key(const km_key_type *type, const EVP_PKEY *key, km_buffer *out) {
    if (!key)
        return no_private_key();
    KM_TRY(km_key_type_check(key, type));
    return km_private_key_to_der(key, out).code == KM_OK ? KM_SUCCESS : no_private_key();
}

static KM_RESULT from_numbers(const km_key_type *type, const km_json *entry, km_buffer *out) {
    KM_OPENSSL(BN_CTX) numbers = BN_CTX_secure_new();
    KM_OPENSSL(OSSL_PARAM_BLD) builder = OSSL_PARAM_BLD_new();
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_name(NULL, type->algorithm, NULL);
    if (!numbers || !builder || !context || EVP_PKEY_fromdata_init(context) != 1)
        return km_fail_openssl("reading a key");
    BN_CTX_start(numbers);
    uint8_t point[1 + 2 * MAX_COORDINATE_BYTES];
    bool pushed = type->family == KM_FAMILY_RSA ? push_rsa(builder, km_json_get(entry, "rsa_key"), numbers)
                                                : push_ecdsa(builder, type, entry, numbers, point);
    KM_OPENSSL(OSSL_PARAM) params = pushed ? OSSL_PARAM_BLD_to_param(builder) : NULL;
    BN_CTX_end(numbers);
    KM_OPENSSL(EVP_PKEY) key = NULL;
    if (!params || EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, params) != 1)
        return no_private_key();
    return append_key(type, key, out);
}

// An Ed25519 key is its seed and then its public key.
static KM_RESULT from_base64(const km_key_type *type, km_span text, km_buffer *out) {
    KM_AUTO(km_buffer) bytes = {0};
    KM_TRY(km_base64_decode(text, KM_BASE64, "key", &bytes));
    if (bytes.len == 0 || (type->family == KM_FAMILY_EDDSA && bytes.len != 2 * (size_t)ED25519_BYTES))
        return no_private_key();
    if (type->family != KM_FAMILY_EDDSA) {
        km_buffer_append(out, km_buffer_span(&bytes));
        return KM_SUCCESS;
    }
    KM_OPENSSL(EVP_PKEY) key = EVP_PKEY_new_raw_private_key_ex(NULL, type->algorithm, NULL, bytes.data, ED25519_BYTES);
    uint8_t public_key[ED25519_BYTES];
    size_t len = sizeof public_key;
    if (!key || EVP_PKEY_get_raw_public_key(key, public_key, &len) != 1 ||
        memcmp(public_key, bytes.data + ED25519_BYTES, ED25519_BYTES) != 0)
        return no_private_key();
    return append_key(type, key, out);
}

static bool is_made_of_numbers(const km_key_type *type) {
    return type->family == KM_FAMILY_RSA || type->family == KM_FAMILY_ECDSA;
}

km_status km_vault_material_from_entry(const km_key_type *type, const km_json *entry, km_buffer *out) {
    if (is_made_of_numbers(type))
        return from_numbers(type, entry, out);
    return from_base64(type, km_json_string(km_json_get(entry, "key")), out);
}

km_status km_vault_material_from_export(const km_key_type *type, km_span text, km_buffer *out) {
    if (!is_made_of_numbers(type))
        return from_base64(type, text, out);
    KM_OPENSSL(BIO) pem = text.len > 0 ? BIO_new_mem_buf(text.data, (int)text.len) : NULL;
    KM_OPENSSL(EVP_PKEY) key = pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, "") : NULL;
    return append_key(type, key, out);
}
