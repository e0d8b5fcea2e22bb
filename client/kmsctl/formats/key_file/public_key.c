#include "client/kmsctl/formats/key_file/public_key.h"

#include <openssl/err.h>

#include "client/kmsctl/formats/key_file/pem.h"
#include "common/base/search.h"
#include "common/crypto/key_der.h"
#include "common/system/file.h"

KM_OPENSSL_TYPE(X509_PUBKEY, X509_PUBKEY_free)

// Appends nothing if it is none of the three.
static KM_RESULT read_der(km_span der, km_buffer *out) {
    if (der.len == 0)
        return KM_SUCCESS;
    const uint8_t *at = der.data;
    KM_OPENSSL(X509_PUBKEY) info = d2i_X509_PUBKEY(NULL, &at, (long)der.len);
    if (info && at == der.data + der.len)
        return km_public_key_info_to_der(info, out);

    at = der.data;
    KM_OPENSSL(X509) certificate = d2i_X509(NULL, &at, (long)der.len);
    if (certificate)
        return km_public_key_info_to_der(X509_get_X509_PUBKEY(certificate), out);

    at = der.data;
    KM_OPENSSL(EVP_PKEY) key = d2i_PublicKey(EVP_PKEY_RSA, NULL, &at, (long)der.len);
    return key ? km_public_key_to_der(key, out) : KM_SUCCESS;
}

static KM_RESULT read_pem(km_span text, km_buffer *out) {
    if (km_span_contains(text, "PRIVATE KEY-----"))
        return km_fail(KM_PRECONDITION, "holds a private key; take out its public key with 'openssl pkey -pubout'");
    KM_AUTO(km_pem_block) block = {0};
    km_status status = km_pem_find_public_key(text, &block);
    if (status.code == KM_OK)
        return read_der(km_buffer_span(&block.body), out);
    return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;
}

km_status km_public_key_find(km_span bytes, km_buffer *out) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(read_der(bytes, out));
    if (out->len == 0 && km_text_normalize(bytes, "key", &text).code == KM_OK)
        KM_TRY(read_pem(km_buffer_span(&text), out));
    ERR_clear_error();
    return out->len > 0 ? KM_SUCCESS : km_fail(KM_INVALID, "holds no whole public key or certificate in PEM or DER");
}
