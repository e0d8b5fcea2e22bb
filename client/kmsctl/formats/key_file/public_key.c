#include "client/kmsctl/formats/key_file/public_key.h"

#include <openssl/err.h>

#include "client/kmsctl/formats/key_file/pem.h"
#include "common/crypto/openssl.h"
#include "common/system/file.h"

KM_OPENSSL_TYPE(X509_PUBKEY, X509_PUBKEY_free)

static void append_info(const X509_PUBKEY *info, km_buffer *out) {
    int len = i2d_X509_PUBKEY(info, NULL);
    if (len <= 0)
        return;
    uint8_t *at = km_buffer_reserve(out, (size_t)len);
    out->len += (size_t)i2d_X509_PUBKEY(info, &at);
}

// Appends nothing if it is none of the three.
static void read_der(km_span der, km_buffer *out) {
    if (der.len == 0)
        return;
    const uint8_t *at = der.data;
    KM_OPENSSL(X509_PUBKEY) info = d2i_X509_PUBKEY(NULL, &at, (long)der.len);
    if (info && at == der.data + der.len) {
        append_info(info, out);
        return;
    }

    at = der.data;
    KM_OPENSSL(X509) certificate = d2i_X509(NULL, &at, (long)der.len);
    if (certificate) {
        append_info(X509_get_X509_PUBKEY(certificate), out);
        return;
    }

    at = der.data;
    KM_OPENSSL(EVP_PKEY) key = d2i_PublicKey(EVP_PKEY_RSA, NULL, &at, (long)der.len);
    if (key && X509_PUBKEY_set(&info, key) > 0)
        append_info(info, out);
}

static KM_RESULT read_pem(km_span text, km_buffer *out) {
    if (text.len > 0 && memmem(text.data, text.len, "PRIVATE KEY-----", strlen("PRIVATE KEY-----")))
        return km_fail(KM_PRECONDITION, "holds a private key; take out its public key with 'openssl pkey -pubout'");
    KM_AUTO(km_pem_block) block = {0};
    km_status status = km_pem_find_public_key(text, &block);
    if (status.code == KM_OK)
        read_der(km_buffer_span(&block.body), out);
    return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;
}

km_status km_public_key_find(km_span bytes, km_buffer *out) {
    KM_AUTO(km_buffer) text = {0};
    read_der(bytes, out);
    if (out->len == 0 && km_text_normalize(bytes, "key", &text).code == KM_OK)
        KM_TRY(read_pem(km_buffer_span(&text), out));
    ERR_clear_error();
    return out->len > 0 ? KM_SUCCESS : km_fail(KM_INVALID, "holds no whole public key or certificate in PEM or DER");
}
