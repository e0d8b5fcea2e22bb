#include "common/crypto/families/ec_key.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>

#include "common/crypto/families/jwk_form.h"
#include "common/crypto/key_der.h"

EVP_PKEY *km_ec_key_generate(const km_key_type *type, OSSL_LIB_CTX *library) {
    return EVP_PKEY_Q_keygen(library, NULL, type->algorithm, type->curve);
}

bool km_ec_key_has_parameters(const km_key_type *type, const EVP_PKEY *key) {
    char name[64];
    return EVP_PKEY_get_group_name(key, name, sizeof name, NULL) > 0 &&
           OBJ_txt2nid(name) == EC_curve_nist2nid(type->curve);
}

void km_ec_key_describe_unsupported(const EVP_PKEY *key, km_buffer *out) {
    char curve[64] = "a curve without a name";
    EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL);
    km_buffer_printf(out, "an EC private key on %s; only P-256, P-384 and P-521 are supported", curve);
}

// Many verifiers take neither spelled-out curves nor compressed points.
km_status km_ec_key_normalize(EVP_PKEY *key) {
    if (EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_ENCODING, OSSL_PKEY_EC_ENCODING_GROUP) <= 0 ||
        EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_POINT_CONVERSION_FORMAT,
                                       OSSL_PKEY_EC_POINT_CONVERSION_FORMAT_UNCOMPRESSED) <= 0)
        return km_fail_openssl("name the key's curve");
    return KM_SUCCESS;
}

km_status km_ec_key_write_jwk(const km_key_type *type, km_span der, km_buffer *json) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_public_key_from_der(der, &key));
    km_json_put_text(json, "kty", "EC");
    km_jwk_put_purpose(json, type);
    km_json_put_text(json, "crv", type->curve);
    KM_TRY(km_jwk_put_number(json, "x", key, OSSL_PKEY_PARAM_EC_PUB_X, type->key_bytes));
    return km_jwk_put_number(json, "y", key, OSSL_PKEY_PARAM_EC_PUB_Y, type->key_bytes);
}
