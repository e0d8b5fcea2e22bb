#include "common/crypto/ecdsa_signature.h"

#include <openssl/ec.h>
#include <openssl/err.h>

#include "common/crypto/openssl.h"

KM_OPENSSL_TYPE(ECDSA_SIG, ECDSA_SIG_free)

km_status km_ecdsa_fixed_to_der(const km_key_type *type, km_span fixed, km_buffer *out) {
    size_t width = type->key_bytes;
    if (fixed.len != 2 * width)
        return km_fail(KM_INVALID, "a fixed-width %s signature has %zu bytes, not %zu", type->name, 2 * width,
                       fixed.len);

    KM_OPENSSL(ECDSA_SIG) signature = ECDSA_SIG_new();
    BIGNUM *r = BN_bin2bn(fixed.data, (int)width, NULL);
    BIGNUM *s = BN_bin2bn(fixed.data + width, (int)width, NULL);
    if (!signature || !r || !s || ECDSA_SIG_set0(signature, r, s) <= 0)
        km_panic("out of memory");

    uint8_t *at = km_buffer_reserve(out, (size_t)i2d_ECDSA_SIG(signature, NULL));
    out->len += (size_t)i2d_ECDSA_SIG(signature, &at);
    return KM_SUCCESS;
}

km_status km_ecdsa_der_to_fixed(const km_key_type *type, km_span der, km_buffer *out) {
    size_t width = type->key_bytes;
    const uint8_t *at = der.data;
    KM_OPENSSL(ECDSA_SIG) signature = der.len ? d2i_ECDSA_SIG(NULL, &at, (long)der.len) : NULL;
    uint8_t *fixed = km_buffer_reserve(out, 2 * width);
    if (!signature || at != der.data + der.len || BN_bn2binpad(ECDSA_SIG_get0_r(signature), fixed, (int)width) < 0 ||
        BN_bn2binpad(ECDSA_SIG_get0_s(signature), fixed + width, (int)width) < 0) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "the signature is not an %s signature in DER; check its encoding", type->name);
    }
    out->len += 2 * width;
    return KM_SUCCESS;
}
