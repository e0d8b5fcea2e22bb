#include "common/crypto/families/jwk_form.h"

#include "common/crypto/key_der.h"

void km_jwk_put_purpose(km_buffer *json, const km_key_type *type) {
    km_json_put_text(json, "use", type->uses & KM_USE_SIGN ? "sig" : "enc");
    if (type->jws_algorithm)
        km_json_put_text(json, "alg", type->jws_algorithm);
}

static void put_bytes(km_buffer *json, const char *name, km_span bytes) {
    KM_AUTO(km_buffer) text = {0};
    km_base64_encode(bytes, KM_BASE64_URL, &text);
    km_json_put_string(json, name, km_buffer_span(&text));
}

km_status km_jwk_put_raw_key(km_buffer *json, const char *name, const km_key_type *type, km_span der) {
    km_public_key_parts parts;
    if (!km_public_key_split(der, &parts) || parts.key.len != type->raw_public_key_bytes)
        return km_fail(KM_INVALID, "the public key is not of type %s", type->name);
    put_bytes(json, name, parts.key);
    return KM_SUCCESS;
}

km_status km_jwk_put_number(km_buffer *json, const char *name, const EVP_PKEY *key, const char *parameter,
                            size_t width) {
    KM_OPENSSL(BIGNUM) number = NULL;
    if (!EVP_PKEY_get_bn_param(key, parameter, &number))
        return km_fail_openssl("read a public key");

    size_t len = width ? width : (size_t)BN_num_bytes(number);
    KM_AUTO(km_buffer) bytes = {0};
    if (BN_bn2binpad(number, km_buffer_reserve(&bytes, len), (int)len) != (int)len)
        return km_fail_openssl("encode a public key");
    bytes.len = len;
    put_bytes(json, name, km_buffer_span(&bytes));
    return KM_SUCCESS;
}

// RFC 8037 names the curves as the rows name their algorithms.
km_status km_jwk_write_octet_key_pair(const km_key_type *type, km_span der, km_buffer *json) {
    km_json_put_text(json, "kty", "OKP");
    km_jwk_put_purpose(json, type);
    km_json_put_text(json, "crv", type->algorithm);
    return km_jwk_put_raw_key(json, "x", type, der);
}
