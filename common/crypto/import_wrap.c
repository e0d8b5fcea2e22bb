#include "common/crypto/import_wrap.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#include "common/crypto/openssl.h"

enum { KWP_BLOCK_BYTES = 8, KWP_EXTRA_BYTES = 2 * KWP_BLOCK_BYTES };

km_status km_import_key_from_pem(km_span pem, EVP_PKEY **out) {
    KM_OPENSSL(BIO) text = pem.len ? BIO_new_mem_buf(pem.data, (int)pem.len) : NULL;
    EVP_PKEY *key = text ? PEM_read_bio_PUBKEY(text, NULL, NULL, "") : NULL;
    ERR_clear_error();
    if (!key || !EVP_PKEY_is_a(key, "RSA")) {
        EVP_PKEY_free(key);
        return km_fail(KM_INVALID, "the import key is not an RSA public key in PEM");
    }
    *out = key;
    return KM_SUCCESS;
}

bool km_oaep_init(EVP_PKEY_CTX *context, const km_hash_type *hash, bool encrypt) {
    const OSSL_PARAM params[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_ASYM_CIPHER_PARAM_PAD_MODE, OSSL_PKEY_RSA_PAD_MODE_OAEP, 0),
        OSSL_PARAM_construct_utf8_string(OSSL_ASYM_CIPHER_PARAM_OAEP_DIGEST, (char *)hash->algorithm, 0),
        OSSL_PARAM_construct_utf8_string(OSSL_ASYM_CIPHER_PARAM_MGF1_DIGEST, (char *)hash->algorithm, 0),
        OSSL_PARAM_END};
    if (encrypt)
        return EVP_PKEY_encrypt_init_ex(context, params) > 0;
    return EVP_PKEY_decrypt_init_ex(context, params) > 0;
}

static bool run_oaep(EVP_PKEY *key, const km_hash_type *hash, bool encrypt, km_span in, km_buffer *out) {
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    if (!context || !km_oaep_init(context, hash, encrypt))
        return false;

    size_t len = (size_t)EVP_PKEY_get_size(key);
    uint8_t *to = km_buffer_reserve(out, len);
    int result = encrypt ? EVP_PKEY_encrypt(context, to, &len, in.data, in.len)
                         : EVP_PKEY_decrypt(context, to, &len, in.data, in.len);
    if (result <= 0)
        return false;
    out->len += len;
    return true;
}

bool km_aes_kwp(km_span key, bool encrypt, km_span in, km_buffer *out) {
    KM_OPENSSL(EVP_CIPHER) cipher = EVP_CIPHER_fetch(NULL, "AES-256-WRAP-PAD", NULL);
    KM_OPENSSL(EVP_CIPHER_CTX) context = EVP_CIPHER_CTX_new();
    // A failed unwrap writes as many bytes as its input has.
    uint8_t *to = km_buffer_reserve(out, in.len + KWP_EXTRA_BYTES);
    int len = 0;
    if (!cipher || !context || EVP_CIPHER_get_key_length(cipher) != (int)key.len ||
        EVP_CipherInit_ex2(context, cipher, key.data, NULL, encrypt, NULL) <= 0 ||
        EVP_CipherUpdate(context, to, &len, in.data, (int)in.len) <= 0 || len <= 0) {
        km_wipe(to, in.len + KWP_EXTRA_BYTES);
        return false;
    }
    out->len += (size_t)len;
    return true;
}

km_status km_import_share_key(EVP_PKEY *import_key, const km_hash_type *hash, uint8_t key[KM_ONE_TIME_KEY_BYTES],
                              km_buffer *out) {
    if (RAND_priv_bytes(key, KM_ONE_TIME_KEY_BYTES) <= 0 ||
        !run_oaep(import_key, hash, true, (km_span){key, KM_ONE_TIME_KEY_BYTES}, out))
        return km_fail_openssl("wrap a key for import");
    return KM_SUCCESS;
}

km_status km_import_wrap_under(const uint8_t key[KM_ONE_TIME_KEY_BYTES], km_span material, km_buffer *out) {
    if (material.len == 0 || material.len > KM_MAX_IMPORT_MATERIAL_BYTES)
        return km_fail(KM_INVALID, "a key to import has 1 to %d bytes, not %zu", KM_MAX_IMPORT_MATERIAL_BYTES,
                       material.len);
    if (!km_aes_kwp((km_span){key, KM_ONE_TIME_KEY_BYTES}, true, material, out))
        return km_fail_openssl("wrap a key for import");
    return KM_SUCCESS;
}

km_status km_import_wrap(EVP_PKEY *import_key, const km_hash_type *hash, km_span material, km_buffer *out) {
    KM_AUTO(km_secret) one_time = km_secret_new(KM_ONE_TIME_KEY_BYTES);
    KM_TRY(km_import_share_key(import_key, hash, one_time.data, out));
    return km_import_wrap_under(one_time.data, material, out);
}

ProtobufCBinaryData km_import_join(ProtobufCBinaryData oaep_part, ProtobufCBinaryData kwp_part, km_arena *arena) {
    if (oaep_part.len == 0 || kwp_part.len == 0)
        return kwp_part;
    ProtobufCBinaryData whole = {oaep_part.len + kwp_part.len, km_arena_alloc(arena, 1, oaep_part.len + kwp_part.len)};
    memcpy(whole.data, oaep_part.data, oaep_part.len);
    memcpy(whole.data + oaep_part.len, kwp_part.data, kwp_part.len);
    return whole;
}

// A failure of either part gets the same words, so that the caller learns nothing about the RSA padding.
static KM_RESULT does_not_unwrap(const km_import_unwrapper *unwrapper) {
    ERR_clear_error();
    return km_fail(KM_INVALID,
                   "the wrapped key does not unwrap: check that it was wrapped to this cluster's import key, with %s "
                   "for OAEP and MGF1; if the cluster's keys were rotated, fetch the import key again",
                   unwrapper->hash->name);
}

static bool has_kwp_size(km_span part) {
    return part.len >= KWP_EXTRA_BYTES && part.len % KWP_BLOCK_BYTES == 0 &&
           part.len <= KM_MAX_IMPORT_MATERIAL_BYTES + KWP_BLOCK_BYTES;
}

km_status km_import_unwrapper_open_next(km_import_unwrapper *unwrapper, km_span kwp_part, km_buffer *out) {
    if (!has_kwp_size(kwp_part))
        return km_fail(KM_INVALID, "the wrapped key has %zu bytes, which is not AES-KWP of at most %d", kwp_part.len,
                       KM_MAX_IMPORT_MATERIAL_BYTES);
    return km_aes_kwp(km_buffer_span(&unwrapper->key), false, kwp_part, out) ? KM_SUCCESS : does_not_unwrap(unwrapper);
}

km_status km_import_unwrapper_open(km_import_unwrapper *unwrapper, km_span wrapped, km_buffer *out) {
    size_t rsa_bytes = (size_t)EVP_PKEY_get_size(unwrapper->import_key);
    km_span kwp_part = km_span_from(wrapped, rsa_bytes);
    if (!has_kwp_size(kwp_part))
        return km_fail(KM_INVALID,
                       "the wrapped key has %zu bytes, which is not %zu of RSA-OAEP and then AES-KWP of at most %d",
                       wrapped.len, rsa_bytes, KM_MAX_IMPORT_MATERIAL_BYTES);

    km_span oaep_part = {wrapped.data, rsa_bytes};
    if (!km_span_equal(oaep_part, unwrapper->oaep_part)) {
        km_import_unwrapper_free(unwrapper);
        if (!run_oaep(unwrapper->import_key, unwrapper->hash, false, oaep_part, &unwrapper->key))
            return does_not_unwrap(unwrapper);
        unwrapper->oaep_part = oaep_part;
    }
    return km_import_unwrapper_open_next(unwrapper, kwp_part, out);
}

void km_import_unwrapper_free(km_import_unwrapper *unwrapper) {
    km_buffer_free(&unwrapper->key);
    unwrapper->oaep_part = (km_span){0};
}
