// Export and import: a key under a fresh AES-256 key (RFC 5649), and that key under RSA PKCS#1 v1.5. Each is an
// EncryptedPrivateKeyInfo, which has the shape of OpenSSL's X509_SIG.
#include <openssl/err.h>

#include "common/crypto/import_wrap.h"
#include "common/system/process.h"
#include "tests/card_emulator/functions.h"

enum { AES_KEY_BYTES = 32, MIN_PKCS8_ROOM_BYTES = 5480 };

KM_OPENSSL_TYPE(X509_SIG, X509_SIG_free)

static bool run_rsa(EVP_PKEY *key, bool encrypt, km_span in, km_buffer *out) {
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    size_t len = (size_t)EVP_PKEY_get_size(key);
    uint8_t *to = km_buffer_reserve(out, len);
    bool done = context && (encrypt ? EVP_PKEY_encrypt_init : EVP_PKEY_decrypt_init)(context) > 0 &&
                (encrypt ? EVP_PKEY_encrypt : EVP_PKEY_decrypt)(context, to, &len, in.data, in.len) > 0;
    out->len += done ? len : 0;
    ERR_clear_error();
    return done;
}

static bool run_key_wrap(km_span key, bool encrypt, km_span in, km_buffer *out) {
    bool done = km_aes_kwp(key, encrypt, in, out);
    ERR_clear_error();
    return done;
}

static uint32_t put_blob(km_emu_call *call, int algorithm_id, km_span encrypted, uint32_t max_bytes) {
    KM_OPENSSL(X509_SIG) info = X509_SIG_new();
    if (!info)
        km_panic("out of memory");
    X509_ALGOR *algorithm = NULL;
    ASN1_OCTET_STRING *value = NULL;
    X509_SIG_getm(info, &algorithm, &value);
    uint8_t *der = NULL;
    int len = 0;
    if (X509_ALGOR_set0(algorithm, OBJ_nid2obj(algorithm_id), V_ASN1_UNDEF, NULL) <= 0 ||
        ASN1_OCTET_STRING_set(value, encrypted.data, (int)encrypted.len) <= 0 || (len = i2d_X509_SIG(info, &der)) <= 0)
        km_panic("out of memory");
    km_xdr_put_bytes(call->out, (km_span){der, (size_t)len});
    OPENSSL_free(der);
    return km_emu_require((uint32_t)len <= max_bytes, KM_CARD_RESULT_TOO_LONG);
}

static uint32_t read_blob(km_span der, int algorithm_id, km_buffer *encrypted) {
    const uint8_t *at = der.data;
    KM_OPENSSL(X509_SIG) info = der.len ? d2i_X509_SIG(NULL, &at, (long)der.len) : NULL;
    ERR_clear_error();
    if (!info)
        return KM_CARD_ASN1_PARSE_FAILED;
    const X509_ALGOR *algorithm = NULL;
    const ASN1_OCTET_STRING *value = NULL;
    X509_SIG_get0(info, &algorithm, &value);
    km_buffer_append(encrypted, (km_span){ASN1_STRING_get0_data(value), (size_t)ASN1_STRING_length(value)});
    return km_emu_require(OBJ_obj2nid(algorithm->algorithm) == algorithm_id, KM_CARD_ASN1_PARSE_FAILED);
}

uint32_t km_emu_export(km_emu_call *call) {
    uint32_t handle = km_xdr_number(&call->in), transport_handle = km_xdr_number(&call->in);
    uint32_t max_pkcs8_bytes = km_xdr_number(&call->in), max_kek_bytes = km_xdr_number(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_reply_has_room(call, (uint64_t)max_pkcs8_bytes + 4 + max_kek_bytes));
    km_emu_key *key = NULL, *transport = NULL;
    KM_EMU_TRY(km_emu_use_key(call->card, handle, KM_CARD_FLAG_EXPORTABLE, &key));
    KM_EMU_TRY(km_emu_use_key(call->card, transport_handle, KM_CARD_FLAG_WRAP_KEYS, &transport));
    KM_EMU_TRY(km_emu_require(!transport->curve, KM_CARD_UNSUPPORTED_KEY));
    KM_EMU_TRY(km_emu_require(max_pkcs8_bytes >= MIN_PKCS8_ROOM_BYTES, KM_CARD_RESULT_TOO_LONG));
    uint8_t aes_key[AES_KEY_BYTES];
    km_random(aes_key, sizeof aes_key);
    KM_AUTO(km_buffer) wrapped_key = {0};
    KM_AUTO(km_buffer) wrapped_aes_key = {0};
    if (!run_key_wrap(KM_SPAN(aes_key), true, km_buffer_span(&key->der), &wrapped_key) ||
        !run_rsa(transport->pkey, true, KM_SPAN(aes_key), &wrapped_aes_key))
        return KM_CARD_UNSUPPORTED_KEY;
    KM_EMU_TRY(put_blob(call, NID_id_aes256_wrap_pad, km_buffer_span(&wrapped_key), max_pkcs8_bytes));
    return put_blob(call, NID_rsaEncryption, km_buffer_span(&wrapped_aes_key), max_kek_bytes);
}

uint32_t km_emu_import(km_emu_call *call) {
    km_xdr_number(&call->in); // The session.
    uint32_t transport_handle = km_xdr_number(&call->in);
    km_span pkcs8 = km_xdr_bytes(&call->in), kek = km_xdr_bytes(&call->in);
    uint32_t flags = km_xdr_number(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_require(flags <= KM_CARD_ALL_FLAGS, KM_CARD_BAD_ARGUMENTS));
    KM_EMU_TRY(km_emu_require_login(call));
    km_emu_key *transport = NULL;
    KM_EMU_TRY(km_emu_use_key(call->card, transport_handle, KM_CARD_FLAG_WRAP_KEYS, &transport));
    KM_EMU_TRY(km_emu_require(transport->type == KM_CARD_RSA_PRIVATE, KM_CARD_UNSUPPORTED_KEY));
    KM_AUTO(km_buffer) wrapped_key = {0};
    KM_AUTO(km_buffer) wrapped_aes_key = {0};
    KM_AUTO(km_buffer) aes_key = {0};
    KM_AUTO(km_buffer) der = {0};
    KM_EMU_TRY(read_blob(pkcs8, NID_id_aes256_wrap_pad, &wrapped_key));
    KM_EMU_TRY(read_blob(kek, NID_rsaEncryption, &wrapped_aes_key));
    if (!run_rsa(transport->pkey, false, km_buffer_span(&wrapped_aes_key), &aes_key))
        return KM_CARD_ASN1_PARSE_FAILED;
    if (!run_key_wrap(km_buffer_span(&aes_key), false, km_buffer_span(&wrapped_key), &der))
        return KM_CARD_KEYWRAP_BAD_MAGIC;
    return km_emu_store(call, km_buffer_span(&der), flags);
}
