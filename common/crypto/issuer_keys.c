#include "common/crypto/issuer_keys.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>

#include "common/formats/json.h"
#include "common/system/file.h"

KM_OPENSSL_TYPE(OSSL_PARAM_BLD, OSSL_PARAM_BLD_free)
KM_OPENSSL_TYPE(OSSL_PARAM, OSSL_PARAM_free)

enum { MIN_RSA_BITS = 2048, MAX_RSA_BITS = 8192 };
// Each login reads the set, and a key that is passed over costs it time too.
enum { MAX_JWKS_MEMBERS = 4 * KM_MAX_ISSUER_KEYS };

static bool is_usable(const EVP_PKEY *key) {
    int bits = EVP_PKEY_get_bits(key);
    if (EVP_PKEY_is_a(key, "RSA"))
        return bits >= MIN_RSA_BITS && bits <= MAX_RSA_BITS;
    return EVP_PKEY_is_a(key, "EC") || EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448");
}

// Takes ownership of the key. NULL stands for a key that OpenSSL could not read.
static KM_RESULT add(km_issuer_keys *keys, EVP_PKEY *key) {
    ERR_clear_error();
    if (!key || !is_usable(key)) {
        EVP_PKEY_free(key);
        return km_fail(KM_INVALID, "its key number %zu is not a public EC or EdDSA key, or RSA key of %d to %d bits",
                       keys->count + 1, MIN_RSA_BITS, MAX_RSA_BITS);
    }
    if (keys->count == KM_MAX_ISSUER_KEYS) {
        EVP_PKEY_free(key);
        return km_fail(KM_INVALID, "it holds more than %d keys", KM_MAX_ISSUER_KEYS);
    }
    keys->keys[keys->count++] = (km_issuer_key){.key = key};
    return KM_SUCCESS;
}

static EVP_PKEY *key_from(const char *type, OSSL_PARAM_BLD *builder) {
    KM_OPENSSL(OSSL_PARAM) parameters = OSSL_PARAM_BLD_to_param(builder);
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    EVP_PKEY *key = NULL;
    if (parameters && context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    return key;
}

static bool append_member(const km_json *jwk, const char *name, km_buffer *out) {
    km_span text = km_json_string(km_json_get(jwk, name));
    // RFC 7518 allows no padding, but some issuers add it.
    while (text.len > 0 && text.data[text.len - 1] == '=')
        text.len--;
    return text.len > 0 && km_base64_decode(text, KM_BASE64_URL, name, out).code == KM_OK;
}

static BIGNUM *number_member(const km_json *jwk, const char *name) {
    KM_AUTO(km_buffer) bytes = {0};
    return append_member(jwk, name, &bytes) ? BN_bin2bn(bytes.data, (int)bytes.len, NULL) : NULL;
}

static EVP_PKEY *rsa_key(const km_json *jwk) {
    KM_OPENSSL(OSSL_PARAM_BLD) builder = OSSL_PARAM_BLD_new();
    KM_OPENSSL(BIGNUM) modulus = number_member(jwk, "n");
    KM_OPENSSL(BIGNUM) exponent = number_member(jwk, "e");
    bool built = builder && modulus && exponent && !BN_is_one(exponent) &&
                 OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
                 OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent);
    return built ? key_from("RSA", builder) : NULL;
}

static EVP_PKEY *ec_key(const km_json *jwk) {
    KM_OPENSSL(OSSL_PARAM_BLD) builder = OSSL_PARAM_BLD_new();
    KM_AUTO(km_buffer) point = {0};
    km_span curve = km_json_string(km_json_get(jwk, "crv"));
    km_buffer_append_byte(&point, POINT_CONVERSION_UNCOMPRESSED);
    bool built = builder && curve.len > 0 && append_member(jwk, "x", &point) && append_member(jwk, "y", &point) &&
                 OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, (const char *)curve.data, 0) &&
                 OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.len);
    return built ? key_from("EC", builder) : NULL;
}

static EVP_PKEY *edwards_key(const km_json *jwk) {
    KM_AUTO(km_buffer) point = {0};
    km_span curve = km_json_string(km_json_get(jwk, "crv"));
    if (!(km_span_is(curve, "Ed25519") || km_span_is(curve, "Ed448")) || !append_member(jwk, "x", &point))
        return NULL;
    return EVP_PKEY_new_raw_public_key_ex(NULL, (const char *)curve.data, NULL, point.data, point.len);
}

static bool is_for_signatures(const km_json *jwk) {
    const km_json *operations = km_json_get(jwk, "key_ops");
    bool verifies = !km_json_first(operations);
    KM_JSON_EACH(operation, operations) {
        km_span name = km_json_string(operation);
        verifies = verifies || km_span_is(name, "verify") || km_span_is(name, "sign");
    }
    return verifies && !km_span_is(km_json_string(km_json_get(jwk, "use")), "enc");
}

static KM_RESULT add_jwk(km_issuer_keys *keys, const km_json *jwk, bool is_served) {
    km_span type = km_json_string(km_json_get(jwk, "kty"));
    EVP_PKEY *key = NULL;
    bool may_pass_over = is_served;
    if (km_span_is(type, "RSA")) {
        key = rsa_key(jwk);
    } else if (km_span_is(type, "EC")) {
        key = ec_key(jwk);
    } else {
        key = km_span_is(type, "OKP") ? edwards_key(jwk) : NULL;
        may_pass_over = true;
    }
    if (may_pass_over && !(key && is_usable(key))) {
        EVP_PKEY_free(key);
        ERR_clear_error();
        return KM_SUCCESS;
    }
    KM_TRY(add(keys, key));

    km_issuer_key *added = &keys->keys[keys->count - 1];
    km_span_to_text(km_json_string(km_json_get(jwk, "kid")), added->id, sizeof added->id);
    km_span algorithm = km_json_string(km_json_get(jwk, "alg"));
    // A longer name, such as RSA-OAEP, is no signature algorithm, and must not read as "any".
    if (!km_span_to_text(algorithm, added->algorithm, sizeof added->algorithm))
        strcpy(added->algorithm, "other");
    return KM_SUCCESS;
}

static KM_RESULT parse_jwks(km_span text, bool is_served, km_issuer_keys *keys) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *document = NULL;
    KM_TRY(km_json_parse(text, "key set", &arena, &document));
    size_t members = 0;
    KM_JSON_EACH(jwk, km_json_get(document, "keys")) {
        if (++members > MAX_JWKS_MEMBERS)
            return km_fail(KM_INVALID, "it lists more than %d keys of all kinds", MAX_JWKS_MEMBERS);
        if (is_for_signatures(jwk))
            KM_TRY(add_jwk(keys, jwk, is_served));
    }
    return KM_SUCCESS;
}

bool km_jwks_holds_secret(km_span text) {
    KM_AUTO(km_arena) arena = {0};
    const km_json *document = NULL;
    if (km_json_parse(text, "key set", &arena, &document).code != KM_OK)
        return false;
    KM_JSON_EACH(jwk, km_json_get(document, "keys")) {
        if (km_json_get(jwk, "d") || km_json_get(jwk, "k"))
            return true;
    }
    return false;
}

static EVP_PKEY *key_of_block(const char *label, const uint8_t *der, long len) {
    if (strcmp(label, PEM_STRING_PUBLIC) == 0)
        return d2i_PUBKEY(NULL, &der, len);
    if (strcmp(label, PEM_STRING_RSA_PUBLIC) == 0)
        return d2i_PublicKey(EVP_PKEY_RSA, NULL, &der, len);
    KM_OPENSSL(X509) certificate = strcmp(label, PEM_STRING_X509) == 0 ? d2i_X509(NULL, &der, len) : NULL;
    return certificate ? X509_get_pubkey(certificate) : NULL;
}

static KM_RESULT parse_pem(km_span text, km_issuer_keys *keys) {
    KM_OPENSSL(BIO) reader = BIO_new_mem_buf(text.data, (int)text.len);
    char *label = NULL, *header = NULL;
    uint8_t *der = NULL;
    for (long len = 0; reader && PEM_read_bio(reader, &label, &header, &der, &len);) {
        EVP_PKEY *key = key_of_block(label, der, len);
        OPENSSL_free(label);
        OPENSSL_free(header);
        OPENSSL_clear_free(der, (size_t)len);
        KM_TRY(add(keys, key));
    }
    bool read_to_the_end = !reader || ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    return read_to_the_end ? KM_SUCCESS : km_fail(KM_INVALID, "its PEM is damaged; check that it was copied whole");
}

static KM_RESULT parse(km_span text, bool is_served, km_issuer_keys *out) {
    KM_AUTO(km_issuer_keys) keys = {0};
    text = km_span_trim(text);
    KM_TRY(is_served || km_span_starts_with(text, "{") ? parse_jwks(text, is_served, &keys) : parse_pem(text, &keys));
    if (keys.count == 0)
        return km_fail(KM_INVALID, "it holds no RSA or EC public key, nor one for EdDSA, as JWKS%s",
                       is_served ? "" : " or as PEM");
    *out = keys;
    keys.count = 0;
    return KM_SUCCESS;
}

km_status km_issuer_keys_parse(km_span text, km_issuer_keys *out) {
    return parse(text, false, out);
}

km_status km_issuer_keys_parse_served(km_span text, km_issuer_keys *out) {
    return parse(text, true, out);
}

km_status km_issuer_keys_read(const char *path, km_issuer_keys *out) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(path, KM_MAX_JWKS_BYTES, &text));
    return km_issuer_keys_parse(km_buffer_span(&text), out);
}

static bool includes_all(const km_issuer_keys *keys, const km_issuer_keys *others) {
    for (size_t i = 0; i < others->count; i++) {
        size_t at = 0;
        while (at < keys->count && EVP_PKEY_eq(keys->keys[at].key, others->keys[i].key) != 1)
            at++;
        ERR_clear_error();
        if (at == keys->count)
            return false;
    }
    return true;
}

bool km_issuer_keys_equal(const km_issuer_keys *a, const km_issuer_keys *b) {
    return includes_all(a, b) && includes_all(b, a);
}

km_issuer_keys km_issuer_keys_share(const km_issuer_keys *keys) {
    for (size_t i = 0; i < keys->count; i++)
        EVP_PKEY_up_ref(keys->keys[i].key);
    return *keys;
}

void km_issuer_keys_free(km_issuer_keys *keys) {
    while (keys->count > 0)
        EVP_PKEY_free(keys->keys[--keys->count].key);
}
