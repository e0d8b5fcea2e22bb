#include "common/objects/key_format.h"

#include <openssl/decoder.h>
#include <openssl/err.h>

#include "common/crypto/der.h"
#include "common/crypto/key_der.h"
#include "common/crypto/pkcs8_import.h"
#include "common/kmip/names.h"

typedef KM_RESULT write_function(const EVP_PKEY *key, km_buffer *out);

typedef struct {
    uint32_t format;
    bool is_private;
    const char *algorithm; // The only one that it can hold. NULL for any.
    write_function *write;
} key_format;

static KM_RESULT write_plain_private_key(const EVP_PKEY *key, km_buffer *out) {
    uint8_t *der = NULL;
    int len = i2d_PrivateKey(key, &der);
    return km_der_append_allocated(der, len, out);
}

static KM_RESULT write_plain_public_key(const EVP_PKEY *key, km_buffer *out) {
    uint8_t *der = NULL;
    int len = i2d_PublicKey(key, &der);
    return km_der_append_allocated(der, len, out);
}

static const key_format formats[] = {
    {.format = KM_KMIP_KEY_FORMAT_TYPE_PKCS_8, .is_private = true, .write = km_private_key_to_der},
    {.format = KM_KMIP_KEY_FORMAT_TYPE_PKCS_1,
     .is_private = true,
     .algorithm = "RSA",
     .write = write_plain_private_key},
    {.format = KM_KMIP_KEY_FORMAT_TYPE_EC_PRIVATE_KEY,
     .is_private = true,
     .algorithm = "EC",
     .write = write_plain_private_key},
    {.format = KM_KMIP_KEY_FORMAT_TYPE_X509, .write = km_public_key_to_der},
    {.format = KM_KMIP_KEY_FORMAT_TYPE_PKCS_1, .algorithm = "RSA", .write = write_plain_public_key},
};

static const key_format *find(uint32_t format, bool is_private) {
    for (size_t i = 0; i < KM_COUNT(formats); i++)
        if (formats[i].format == format && formats[i].is_private == is_private)
            return &formats[i];
    return NULL;
}

bool km_key_format_is_der(uint32_t format, bool is_private) {
    return find(format, is_private) != NULL;
}

bool km_key_format_fits(uint32_t format, bool is_private, const char *algorithm) {
    const key_format *row = find(format, is_private);
    return row && (!row->algorithm || strcmp(row->algorithm, algorithm) == 0);
}

// KMIP numbers them in twos, each private format before its public one.
bool km_key_format_is_transparent(uint32_t format, bool is_private) {
    const uint32_t first = KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_DSA_PRIVATE_KEY;
    return format >= first && format <= KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_EC_PUBLIC_KEY &&
           ((format - first) % 2 == 0) == is_private;
}

uint32_t km_key_format_successor(uint32_t format) {
    if (format < KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_ECDSA_PRIVATE_KEY ||
        format > KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_ECMQV_PUBLIC_KEY)
        return format;
    return km_key_format_is_transparent(format, true) ? KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_EC_PRIVATE_KEY
                                                      : KM_KMIP_KEY_FORMAT_TYPE_TRANSPARENT_EC_PUBLIC_KEY;
}

uint32_t km_key_format_generic(bool is_private) {
    return is_private ? KM_KMIP_KEY_FORMAT_TYPE_PKCS_8 : KM_KMIP_KEY_FORMAT_TYPE_X509;
}

const char *km_key_format_name(uint32_t format) {
    return km_kmip_value_name(KM_TAG_KEY_FORMAT_TYPE, format) ?: "that was named";
}

// A key in its algorithm's own structure, which does not name the algorithm. NULL if the bytes are anything else.
static EVP_PKEY *read_plain(km_span der, bool is_private, const char *algorithm) {
    EVP_PKEY *key = NULL;
    OSSL_DECODER_CTX *decoder = OSSL_DECODER_CTX_new_for_pkey(
        &key, "DER", "type-specific", algorithm, is_private ? EVP_PKEY_KEYPAIR : EVP_PKEY_PUBLIC_KEY, NULL, NULL);
    if (decoder)
        OSSL_DECODER_from_data(decoder, &der.data, &der.len);
    OSSL_DECODER_CTX_free(decoder);
    ERR_clear_error();
    if (der.len == 0)
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

static KM_RESULT read_private(km_span der, EVP_PKEY **out) {
    if (km_pkcs8_recognize(der))
        return km_pkcs8_import(der, out);

    *out = read_plain(der, true, "RSA") ?: read_plain(der, true, "EC");
    // KMIP has no name for DSA's own structure, but Barbican sends it as PKCS#8. The limit holds here too, because this
    // decoder also takes PKCS#8 in BER.
    if (!*out && der.len <= KM_MAX_DSA_OR_DH_KEY_BYTES)
        *out = read_plain(der, true, "DSA");
    if (*out)
        return KM_SUCCESS;
    return km_fail(KM_INVALID, "the material is not an unencrypted private key in DER: PKCS#1, PKCS#8 or ECPrivateKey");
}

static KM_RESULT read_public(km_span der, EVP_PKEY **out) {
    if (km_public_key_from_der(der, out).code == KM_OK)
        return KM_SUCCESS;
    *out = read_plain(der, false, "RSA");
    if (!*out)
        return km_fail(KM_INVALID, "the material is not a public key in DER: PKCS#1 or X.509's SubjectPublicKeyInfo");
    return KM_SUCCESS;
}

km_status km_key_format_read(km_span der, bool is_private, EVP_PKEY **out) {
    if (der.len == 0 || der.len > KM_MAX_ENCODED_KEY_BYTES)
        return km_fail(KM_INVALID, "a private or public key has 1 to %d bytes, not %zu", KM_MAX_ENCODED_KEY_BYTES,
                       der.len);
    return is_private ? read_private(der, out) : read_public(der, out);
}

km_status km_key_format_write(const EVP_PKEY *key, bool is_private, uint32_t format, km_buffer *out) {
    const key_format *row = find(format, is_private);
    if (!row || (row->algorithm && !EVP_PKEY_is_a(key, row->algorithm)))
        return km_fail(KM_UNSUPPORTED, "this %s key cannot have the format %s; use %s",
                       is_private ? "private" : "public", km_key_format_name(format),
                       km_key_format_name(km_key_format_generic(is_private)));
    return row->write(key, out);
}

km_status km_key_format_convert(km_span der, bool is_private, uint32_t format, km_buffer *out) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_key_format_read(der, is_private, &key));
    return km_key_format_write(key, is_private, format, out);
}
