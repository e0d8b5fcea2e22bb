#include "coordinator/control/keys/jwk.h"

#include <openssl/core_names.h>

#include "common/crypto/key_der.h"
#include "common/formats/json.h"

enum { MAX_NUMBER_BYTES = 512, ED25519_BYTES = 32 };

static void put_bytes(km_buffer *json, const char *name, km_span bytes) {
    KM_AUTO(km_buffer) text = {0};
    km_base64_encode(bytes, KM_BASE64_URL, &text);
    km_json_put_string(json, name, km_buffer_span(&text));
}

// A width of 0 takes as few bytes as the number needs.
static KM_RESULT put_number(km_buffer *json, const char *name, const EVP_PKEY *key, const char *parameter, int width) {
    KM_OPENSSL(BIGNUM) number = NULL;
    if (!EVP_PKEY_get_bn_param(key, parameter, &number))
        return km_fail_openssl("read a public key");
    uint8_t bytes[MAX_NUMBER_BYTES];
    int len = width ? width : BN_num_bytes(number);
    if (len > MAX_NUMBER_BYTES || BN_bn2binpad(number, bytes, len) != len)
        return km_fail_openssl("encode a public key");
    put_bytes(json, name, (km_span){bytes, (size_t)len});
    return KM_SUCCESS;
}

// No "alg": the same key serves for several paddings and hashes.
static KM_RESULT put_rsa(km_buffer *json, const EVP_PKEY *key) {
    km_json_put_text(json, "kty", "RSA");
    KM_TRY(put_number(json, "n", key, OSSL_PKEY_PARAM_RSA_N, 0));
    return put_number(json, "e", key, OSSL_PKEY_PARAM_RSA_E, 0);
}

static KM_RESULT put_ecdsa(km_buffer *json, const EVP_PKEY *key, const km_key_type *type) {
    km_json_put_text(json, "kty", "EC");
    km_json_put_text(json, "use", "sig");
    km_json_put_text(json, "alg", type->bits == 256 ? "ES256" : type->bits == 384 ? "ES384" : "ES512");
    km_json_put_text(json, "crv", type->curve);
    int width = ((int)type->bits + 7) / 8;
    KM_TRY(put_number(json, "x", key, OSSL_PKEY_PARAM_EC_PUB_X, width));
    return put_number(json, "y", key, OSSL_PKEY_PARAM_EC_PUB_Y, width);
}

static KM_RESULT put_eddsa(km_buffer *json, const EVP_PKEY *key) {
    uint8_t point[ED25519_BYTES];
    size_t len = sizeof point;
    if (!EVP_PKEY_get_raw_public_key(key, point, &len))
        return km_fail_openssl("read a public key");
    km_json_put_text(json, "kty", "OKP");
    km_json_put_text(json, "use", "sig");
    km_json_put_text(json, "alg", "EdDSA");
    km_json_put_text(json, "crv", "Ed25519");
    put_bytes(json, "x", (km_span){point, len});
    return KM_SUCCESS;
}

km_status km_jwk_append(km_span der, const char *key_id, km_buffer *json) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_public_key_from_der(der, &key));
    const km_key_type *type = km_key_type_of(key);
    if (!type)
        return km_fail(KM_INTERNAL, "a stored public key is of no type that Keymill has");
    km_json_begin_object(json, NULL);
    km_json_put_text(json, "kid", key_id);
    if (type->family == KM_FAMILY_RSA)
        KM_TRY(put_rsa(json, key));
    else if (type->family == KM_FAMILY_ECDSA)
        KM_TRY(put_ecdsa(json, key, type));
    else
        KM_TRY(put_eddsa(json, key));
    km_json_end_object(json);
    return KM_SUCCESS;
}
