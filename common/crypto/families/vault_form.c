#include "common/crypto/families/vault_form.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/crypto/key_der.h"
#include "common/crypto/memory_bio.h"
#include "common/crypto/public_pem.h"

KM_OPENSSL_TYPE(BN_CTX, BN_CTX_free)
KM_OPENSSL_TYPE(OSSL_PARAM, OSSL_PARAM_free)
KM_OPENSSL_TYPE(OSSL_PARAM_BLD, OSSL_PARAM_BLD_free)

enum { MAX_DIGITS = 1240 }; // Enough for 4,096 bits.

static KM_RESULT no_private_key(void) {
    ERR_clear_error();
    return km_fail(KM_INVALID, "it holds no usable private key");
}

static KM_RESULT append_key(const km_key_type *type, const EVP_PKEY *key, km_buffer *out) {
    if (!key)
        return no_private_key();
    KM_TRY(km_key_type_check(key, type));
    return km_private_key_to_der(key, out).code == KM_OK ? KM_SUCCESS : no_private_key();
}

static KM_RESULT append_public_key(const km_key_type *type, const EVP_PKEY *key, km_buffer *out) {
    if (!key) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "it holds no usable public key");
    }
    KM_TRY(km_key_type_check(key, type));
    return km_public_key_to_der(key, out);
}

// ---- Bytes

km_status km_vault_read_bytes_backup(const km_key_type *type, const km_json *entry, km_buffer *out) {
    return km_vault_read_bytes(type, km_json_string(km_json_get(entry, "key")), out);
}

km_status km_vault_read_bytes(const km_key_type *type, km_span text, km_buffer *out) {
    (void)type;
    KM_AUTO(km_buffer) bytes = {0};
    KM_TRY(km_base64_decode(text, KM_BASE64, "key", &bytes));
    if (bytes.len == 0)
        return no_private_key();
    km_buffer_append(out, km_buffer_span(&bytes));
    return KM_SUCCESS;
}

km_status km_vault_write_bytes(const km_key_type *type, km_span material, km_buffer *out) {
    (void)type;
    km_base64_encode(material, KM_BASE64, out);
    return KM_SUCCESS;
}

// ---- A seed and its public key

km_status km_vault_read_raw_pair_backup(const km_key_type *type, const km_json *entry, km_buffer *out) {
    return km_vault_read_raw_pair(type, km_json_string(km_json_get(entry, "key")), out);
}

km_status km_vault_read_raw_pair(const km_key_type *type, km_span text, km_buffer *out) {
    KM_AUTO(km_buffer) bytes = {0};
    KM_TRY(km_vault_read_bytes(type, text, &bytes));
    if (bytes.len != type->key_bytes + type->raw_public_key_bytes)
        return no_private_key();

    KM_OPENSSL(EVP_PKEY) key = type->family->pair_from_seed(type, bytes.data);
    KM_AUTO(km_buffer) public_key = {0};
    km_span stated = km_span_from(km_buffer_span(&bytes), type->key_bytes);
    if (!key || km_raw_public_key(type, key, &public_key).code != KM_OK ||
        !km_span_equal(km_buffer_span(&public_key), stated))
        return no_private_key();
    return append_key(type, key, out);
}

km_status km_vault_write_raw_pair(const km_key_type *type, km_span material, km_buffer *out) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_private_key_from_der(material, &key));
    KM_AUTO(km_buffer) bytes = {0};
    KM_TRY(km_raw_key_pair(type, key, &bytes));
    return km_vault_write_bytes(type, km_buffer_span(&bytes), out);
}

km_status km_vault_read_raw_public_key(const km_key_type *type, const km_json *entry, km_buffer *out) {
    KM_AUTO(km_buffer) bytes = {0};
    KM_TRY(km_base64_decode(km_json_string(km_json_get(entry, "public_key")), KM_BASE64, "public key", &bytes));
    KM_OPENSSL(EVP_PKEY) key = NULL;
    if (bytes.len == type->raw_public_key_bytes)
        key = EVP_PKEY_new_raw_public_key_ex(NULL, type->algorithm, NULL, bytes.data, bytes.len);
    return append_public_key(type, key, out);
}

// ---- PEM

km_status km_vault_read_public_pem(const km_key_type *type, const km_json *entry, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    km_span der = {0};
    KM_TRY(km_public_pem_read(km_json_string(km_json_get(entry, "public_key")), &arena, &der));
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_public_key_from_der(der, &key));
    return append_public_key(type, key, out);
}

km_status km_vault_read_pem(const km_key_type *type, km_span text, km_buffer *out) {
    KM_OPENSSL(BIO) pem = text.len > 0 ? BIO_new_mem_buf(text.data, (int)text.len) : NULL;
    KM_OPENSSL(EVP_PKEY) key = pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, "") : NULL;
    return append_key(type, key, out);
}

km_status km_vault_write_pem(const km_key_type *type, km_span material, km_buffer *out) {
    (void)type;
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_private_key_from_der(material, &key));
    KM_OPENSSL(BIO) pem = BIO_new(BIO_s_secmem());
    if (!pem || PEM_write_bio_PrivateKey_traditional(pem, key, NULL, NULL, 0, NULL, NULL) != 1)
        return km_fail_openssl("write a key as PEM");

    km_buffer_append(out, km_memory_bio_span(pem));
    return KM_SUCCESS;
}

// ---- Big numbers

BIGNUM *km_vault_number(km_vault_numbers *numbers, const km_json *value) {
    BIGNUM *number = BN_CTX_get(numbers->numbers);
    if (!number || !km_json_is(value, KM_JSON_NUMBER) || value->text.len > MAX_DIGITS ||
        BN_dec2bn(&number, (const char *)value->text.data) != (int)value->text.len)
        return NULL;
    return BN_is_negative(number) || BN_is_zero(number) ? NULL : number;
}

bool km_vault_push_number(km_vault_numbers *numbers, const char *parameter, const BIGNUM *number) {
    return number && OSSL_PARAM_BLD_push_BN(numbers->builder, parameter, number) == 1;
}

// *out stays NULL if the numbers are missing, or make no key.
static KM_RESULT key_from_numbers(const km_key_type *type, const km_json *entry, km_vault_collect *collect,
                                  int selection, EVP_PKEY **out) {
    KM_OPENSSL(BN_CTX) numbers = BN_CTX_secure_new();
    KM_OPENSSL(OSSL_PARAM_BLD) builder = OSSL_PARAM_BLD_new();
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_name(NULL, type->algorithm, NULL);
    if (!numbers || !builder || !context || EVP_PKEY_fromdata_init(context) != 1)
        return km_fail_openssl("read a key");

    km_vault_numbers collected = {.builder = builder, .numbers = numbers};
    BN_CTX_start(numbers);
    KM_OPENSSL(OSSL_PARAM) params = collect(type, entry, &collected) ? OSSL_PARAM_BLD_to_param(builder) : NULL;
    BN_CTX_end(numbers);
    km_buffer_free(&collected.bytes);

    if (!params || EVP_PKEY_fromdata(context, out, selection, params) != 1) {
        EVP_PKEY_free(*out);
        *out = NULL;
    }
    return KM_SUCCESS;
}

km_status km_vault_read_numbers(const km_key_type *type, const km_json *entry, km_vault_collect *collect,
                                km_buffer *out) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(key_from_numbers(type, entry, collect, EVP_PKEY_KEYPAIR, &key));
    return append_key(type, key, out);
}

km_status km_vault_read_public_numbers(const km_key_type *type, const km_json *entry, km_vault_collect *collect,
                                       km_buffer *out) {
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(key_from_numbers(type, entry, collect, EVP_PKEY_PUBLIC_KEY, &key));
    return append_public_key(type, key, out);
}
