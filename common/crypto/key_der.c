#include "common/crypto/key_der.h"

#include <openssl/decoder.h>
#include <openssl/err.h>

#include "common/crypto/der.h"
#include "common/crypto/key_family.h"

km_status km_private_key_to_der(const EVP_PKEY *key, km_buffer *out) {
    KM_OPENSSL(PKCS8_PRIV_KEY_INFO) info = EVP_PKEY2PKCS8(key);
    uint8_t *der = NULL;
    int len = info ? i2d_PKCS8_PRIV_KEY_INFO(info, &der) : 0;
    return km_der_append_allocated(der, len, out);
}

km_status km_public_key_to_der(const EVP_PKEY *key, km_buffer *out) {
    uint8_t *der = NULL;
    int len = i2d_PUBKEY(key, &der);
    return km_der_append_allocated(der, len, out);
}

km_status km_public_key_info_to_der(const X509_PUBKEY *info, km_buffer *out) {
    uint8_t *der = NULL;
    int len = i2d_X509_PUBKEY(info, &der);
    return km_der_append_allocated(der, len, out);
}

static KM_RESULT accept_parsed(EVP_PKEY *key, bool whole, const char *what, EVP_PKEY **out) {
    ERR_clear_error();
    if (!key || !whole) {
        EVP_PKEY_free(key);
        return km_fail(KM_INVALID, "the key is not %s in DER", what);
    }
    *out = key;
    return KM_SUCCESS;
}

// EVP_PKCS82PKEY of OpenSSL 3.0 sets up a decoder for every algorithm, which takes three times as long as this.
static EVP_PKEY *decode_private_key(const PKCS8_PRIV_KEY_INFO *info, const ASN1_OBJECT *algorithm) {
    char name[80];
    if (OBJ_obj2txt(name, sizeof name, algorithm, 0) <= 0)
        return NULL;
    // The decoder reads only DER, and the caller may have had BER.
    uint8_t *encoded = NULL;
    int len = i2d_PKCS8_PRIV_KEY_INFO(info, &encoded);
    if (len <= 0)
        return NULL;

    EVP_PKEY *key = NULL;
    km_span der = {encoded, (size_t)len};
    OSSL_DECODER_CTX *decoder =
        OSSL_DECODER_CTX_new_for_pkey(&key, "DER", "PrivateKeyInfo", name, EVP_PKEY_KEYPAIR, NULL, NULL);
    if (decoder)
        OSSL_DECODER_from_data(decoder, &der.data, &der.len);
    OSSL_DECODER_CTX_free(decoder);
    OPENSSL_clear_free(encoded, (size_t)len);
    return key;
}

km_status km_private_key_check_cost(const ASN1_OBJECT *algorithm, size_t der_bytes) {
    int kind = EVP_PKEY_type(OBJ_obj2nid(algorithm));
    if ((kind == EVP_PKEY_DSA || kind == EVP_PKEY_DH || kind == EVP_PKEY_DHX) && der_bytes > KM_MAX_DSA_OR_DH_KEY_BYTES)
        return km_fail(KM_INVALID, "a DSA or DH private key has at most %d bytes, not %zu", KM_MAX_DSA_OR_DH_KEY_BYTES,
                       der_bytes);
    return KM_SUCCESS;
}

km_status km_private_key_from_der(km_span der, EVP_PKEY **out) {
    const uint8_t *at = der.data;
    KM_OPENSSL(PKCS8_PRIV_KEY_INFO) info = der.len ? d2i_PKCS8_PRIV_KEY_INFO(NULL, &at, (long)der.len) : NULL;
    const ASN1_OBJECT *algorithm = NULL;
    EVP_PKEY *key = NULL;
    if (info && PKCS8_pkey_get0(&algorithm, NULL, NULL, NULL, info)) {
        KM_TRY(km_private_key_check_cost(algorithm, der.len));
        key = decode_private_key(info, algorithm);
    }
    return accept_parsed(key, key && at == der.data + der.len, "an unencrypted PKCS#8 private key", out);
}

km_status km_public_key_from_der(km_span der, EVP_PKEY **out) {
    const uint8_t *at = der.data;
    EVP_PKEY *key = der.len ? d2i_PUBKEY(NULL, &at, (long)der.len) : NULL;
    return accept_parsed(key, key && at == der.data + der.len, "a SubjectPublicKeyInfo", out);
}

bool km_public_key_split(km_span der, km_public_key_parts *out) {
    km_der_element whole, algorithm, bits;
    if (!km_der_take(&der, KM_DER_SEQUENCE, &whole) || !km_der_take(&whole.contents, KM_DER_SEQUENCE, &algorithm) ||
        !km_der_take(&whole.contents, KM_DER_BIT_STRING, &bits) || whole.contents.len > 0 || der.len > 0)
        return false;
    // A BIT STRING begins with the number of its unused bits.
    if (bits.contents.len < 2 || bits.contents.data[0] != 0)
        return false;
    *out = (km_public_key_parts){.algorithm = algorithm.whole, .key = km_span_from(bits.contents, 1)};
    return true;
}

void km_public_key_join(km_public_key_parts parts, km_buffer *out) {
    KM_AUTO(km_buffer) bits = {0};
    KM_AUTO(km_buffer) contents = {0};
    km_buffer_append_byte(&bits, 0);
    km_buffer_append(&bits, parts.key);
    km_buffer_append(&contents, parts.algorithm);
    km_der_append(&contents, KM_DER_BIT_STRING, km_buffer_span(&bits));
    km_der_append(out, KM_DER_SEQUENCE, km_buffer_span(&contents));
}

static bool has_pair_algorithms(const km_key_type *type) {
    EVP_KEYMGMT *keys = EVP_KEYMGMT_fetch(NULL, type->algorithm, NULL);
    bool found = keys != NULL;
    EVP_KEYMGMT_free(keys);
    if (!found || !(type->uses & KM_USE_SIGN))
        return found;

    // Only for keys on NIST's curves does the signature have another name than the key.
    EVP_SIGNATURE *signature = EVP_SIGNATURE_fetch(NULL, type->curve ? "ECDSA" : type->algorithm, NULL);
    found = signature != NULL;
    EVP_SIGNATURE_free(signature);
    return found;
}

static bool has_cipher(const km_key_type *type) {
    KM_OPENSSL(EVP_CIPHER) cipher = EVP_CIPHER_fetch(NULL, type->algorithm, NULL);
    return cipher != NULL;
}

bool km_key_type_is_in_openssl(const km_key_type *type) {
    bool found = type->is_asymmetric ? has_pair_algorithms(type) : !(type->uses & KM_USE_ENCRYPT) || has_cipher(type);
    if (!found)
        ERR_clear_error();
    return found;
}

bool km_key_type_fits(const km_key_type *type, const EVP_PKEY *key) {
    return type->is_asymmetric && EVP_PKEY_is_a(key, type->algorithm) &&
           (!type->family->has_parameters || type->family->has_parameters(type, key));
}

const km_key_type *km_key_type_of(const EVP_PKEY *key) {
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++)
        if (km_key_type_fits(type, key))
            return type;
    return NULL;
}

void km_key_describe_unsupported(const EVP_PKEY *key, km_buffer *out) {
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++) {
        if (type->family->describe_unsupported && EVP_PKEY_is_a(key, type->algorithm)) {
            type->family->describe_unsupported(key, out);
            return;
        }
    }
    const char *algorithm = EVP_PKEY_get0_type_name(key);
    km_buffer_printf(
        out, "a %d-bit %s private key; only RSA, EC, Ed25519, X25519, ML-DSA, ML-KEM-768 and ML-KEM-1024 are supported",
        EVP_PKEY_get_bits(key), algorithm ? algorithm : "unknown");
}

km_status km_key_type_check(const EVP_PKEY *key, const km_key_type *type) {
    if (km_key_type_fits(type, key))
        return KM_SUCCESS;
    const km_key_type *found = km_key_type_of(key);
    if (found)
        return km_fail(KM_INVALID, "the key is of type %s, not %s", found->name, type->name);
    const char *algorithm = EVP_PKEY_get0_type_name(key);
    return km_fail(KM_INVALID, "the key is not of type %s: it is a %d-bit %s key of a kind that is not supported",
                   type->name, EVP_PKEY_get_bits(key), algorithm ? algorithm : "unknown");
}
