#include "common/crypto/families/jwk_form.h"

void km_jwk_put_bytes(km_buffer *json, const char *name, km_span bytes) {
    KM_AUTO(km_buffer) text = {0};
    km_base64_encode(bytes, KM_BASE64_URL, &text);
    km_json_put_string(json, name, km_buffer_span(&text));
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
    km_jwk_put_bytes(json, name, km_buffer_span(&bytes));
    return KM_SUCCESS;
}
