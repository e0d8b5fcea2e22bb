#include "client/kmsctl/formats/key_file/public_key.h"

#include <openssl/err.h>

#include "client/kmsctl/formats/key_file/pem.h"
#include "common/crypto/key_der.h"
#include "common/system/file.h"

// NULL if it is none of the three.
static EVP_PKEY *read_der(km_span der) {
    EVP_PKEY *key = NULL;
    if (der.len == 0 || km_public_key_from_der(der, &key).code == KM_OK)
        return key;

    const uint8_t *at = der.data;
    KM_OPENSSL(X509) certificate = d2i_X509(NULL, &at, (long)der.len);
    if (certificate)
        return X509_get_pubkey(certificate);
    at = der.data;
    return d2i_PublicKey(EVP_PKEY_RSA, NULL, &at, (long)der.len);
}

static KM_RESULT read_pem(km_span text, EVP_PKEY **out) {
    if (text.len > 0 && memmem(text.data, text.len, "PRIVATE KEY-----", strlen("PRIVATE KEY-----")))
        return km_fail(KM_INVALID, "holds a private key; import it without --public, or take out its public key with "
                                   "'openssl pkey -pubout'");
    KM_AUTO(km_pem_block) block = {0};
    km_status status = km_pem_find_public_key(text, &block);
    if (status.code == KM_OK)
        *out = read_der(km_buffer_span(&block.body));
    return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;
}

km_status km_public_key_find(km_span bytes, EVP_PKEY **out) {
    KM_AUTO(km_buffer) text = {0};
    *out = read_der(bytes);
    if (!*out && km_text_normalize(bytes, "key", &text).code == KM_OK)
        KM_TRY(read_pem(km_buffer_span(&text), out));
    ERR_clear_error();
    return *out ? KM_SUCCESS : km_fail(KM_INVALID, "holds no whole public key or certificate in PEM or DER");
}
