#include "common/crypto/key_pair.h"

#include <openssl/err.h>
#include <stdlib.h>

#include "common/base/memory.h"
#include "common/crypto/key_family.h"

struct km_pair_contexts {
    EVP_PKEY_CTX *contexts[KM_PAIR_USE_COUNT];
    km_signature_scheme schemes[KM_PAIR_USE_COUNT];
};

void km_key_pair_free(km_key_pair *pair) {
    for (size_t use = 0; pair->contexts && use < KM_PAIR_USE_COUNT; use++)
        EVP_PKEY_CTX_free(pair->contexts->contexts[use]);
    free(pair->contexts);
    EVP_PKEY_free(pair->pkey);
    *pair = (km_key_pair){0};
}

static bool same_scheme(const km_signature_scheme *a, const km_signature_scheme *b) {
    return a->hash == b->hash && a->mgf1_hash == b->mgf1_hash && a->pss == b->pss && a->salt_bytes == b->salt_bytes;
}

static KM_RESULT replace_context(km_key_pair *pair, km_pair_use use, const km_signature_scheme *scheme) {
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, pair->pkey, NULL);
    if (!context || !pair->type->family->prepare_context(context, use, scheme)) {
        EVP_PKEY_CTX_free(context);
        return km_fail_openssl("prepare a key for these parameters");
    }

    EVP_PKEY_CTX_free(pair->contexts->contexts[use]);
    pair->contexts->contexts[use] = context;
    pair->contexts->schemes[use] = *scheme;
    return KM_SUCCESS;
}

km_status km_key_pair_context(km_key_pair *pair, km_pair_use use, const km_signature_scheme *scheme,
                              EVP_PKEY_CTX **out) {
    if (!pair->contexts)
        pair->contexts = KM_NEW(struct km_pair_contexts);
    const struct km_pair_contexts *kept = pair->contexts;
    if (!kept->contexts[use] || !same_scheme(scheme, &kept->schemes[use]))
        KM_TRY(replace_context(pair, use, scheme));
    *out = kept->contexts[use];
    return KM_SUCCESS;
}

// OpenSSL queues an error for a wrong signature, and the next real failure would report that one.
static bool accepted(int result) {
    if (result != 1)
        ERR_clear_error();
    return result == 1;
}

bool km_key_pair_prepare_for_digests(EVP_PKEY_CTX *context, km_pair_use use, const km_signature_scheme *scheme) {
    int started = use == KM_PAIR_SIGN ? EVP_PKEY_sign_init(context) : EVP_PKEY_verify_init(context);
    // A context that names no digest takes an input of any size, and adds no DigestInfo.
    if (scheme->hash == &km_hash_none)
        return started > 0;
    KM_OPENSSL(EVP_MD) md = EVP_MD_fetch(NULL, scheme->hash->algorithm, NULL);
    return started > 0 && md && EVP_PKEY_CTX_set_signature_md(context, md) > 0;
}

km_status km_key_pair_sign_digest(km_key_pair *pair, const km_signature_scheme *scheme, km_span digest,
                                  km_buffer *out) {
    EVP_PKEY_CTX *context = NULL;
    KM_TRY(km_key_pair_context(pair, KM_PAIR_SIGN, scheme, &context));
    size_t len = (size_t)EVP_PKEY_get_size(pair->pkey);
    if (EVP_PKEY_sign(context, km_buffer_reserve(out, len), &len, digest.data, digest.len) <= 0)
        return km_fail_openssl("sign");
    out->len += len;
    return KM_SUCCESS;
}

km_status km_key_pair_verify_digest(km_key_pair *pair, const km_signature_scheme *scheme, km_span digest,
                                    km_span signature, bool *valid) {
    EVP_PKEY_CTX *context = NULL;
    KM_TRY(km_key_pair_context(pair, KM_PAIR_VERIFY, scheme, &context));
    *valid = accepted(EVP_PKEY_verify(context, signature.data, signature.len, digest.data, digest.len));
    return KM_SUCCESS;
}

// The names are spelled out, because the headers of OpenSSL 3.0 lack them. NULL if the scheme needs no parameter.
static const OSSL_PARAM *message_parameters(const km_signature_scheme *scheme, OSSL_PARAM room[2]) {
    static const int yes = 1;
    if (scheme->external_mu)
        room[0] = OSSL_PARAM_construct_int("mu", (int *)&yes);
    else if (scheme->context.len > 0)
        room[0] =
            OSSL_PARAM_construct_octet_string("context-string", (void *)scheme->context.data, scheme->context.len);
    else
        return NULL;
    room[1] = OSSL_PARAM_construct_end();
    return room;
}

km_status km_key_pair_sign_message(km_key_pair *pair, const km_signature_scheme *scheme, km_span message,
                                   km_buffer *out) {
    OSSL_PARAM room[2];
    const OSSL_PARAM *parameters = message_parameters(scheme, room);
    size_t len = (size_t)EVP_PKEY_get_size(pair->pkey);
    KM_OPENSSL(EVP_MD_CTX) context = EVP_MD_CTX_new();
    if (!context || EVP_DigestSignInit_ex(context, NULL, NULL, NULL, NULL, pair->pkey, parameters) <= 0 ||
        EVP_DigestSign(context, km_buffer_reserve(out, len), &len, message.data, message.len) <= 0)
        return km_fail_openssl("sign");
    out->len += len;
    return KM_SUCCESS;
}

km_status km_key_pair_verify_message(km_key_pair *pair, const km_signature_scheme *scheme, km_span message,
                                     km_span signature, bool *valid) {
    OSSL_PARAM room[2];
    const OSSL_PARAM *parameters = message_parameters(scheme, room);
    KM_OPENSSL(EVP_MD_CTX) context = EVP_MD_CTX_new();
    if (!context || EVP_DigestVerifyInit_ex(context, NULL, NULL, NULL, NULL, pair->pkey, parameters) <= 0)
        return km_fail_openssl("start to verify a signature");
    *valid = accepted(EVP_DigestVerify(context, signature.data, signature.len, message.data, message.len));
    return KM_SUCCESS;
}

bool km_key_pair_prepare_to_agree(EVP_PKEY_CTX *context, km_pair_use use, const km_signature_scheme *scheme) {
    (void)use;
    (void)scheme;
    return EVP_PKEY_derive_init(context) > 0;
}

// The quick check finds a point that is out of range, at infinity or off the curve. The full one would also multiply it
// by the group's order, which doubles the cost and proves nothing more on a curve of prime order (SP 800-56A, 5.6.2.3).
static bool read_peer_key(const EVP_PKEY *own, km_span bytes, EVP_PKEY *peer) {
    if (EVP_PKEY_copy_parameters(peer, own) <= 0 || EVP_PKEY_set1_encoded_public_key(peer, bytes.data, bytes.len) <= 0)
        return false;
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, peer, NULL);
    return context && EVP_PKEY_public_check_quick(context) > 0;
}

km_status km_key_pair_agree(km_key_pair *pair, km_span peer_key, km_buffer *secret) {
    EVP_PKEY_CTX *context = NULL;
    KM_TRY(km_key_pair_context(pair, KM_PAIR_AGREE, &(km_signature_scheme){0}, &context));
    KM_OPENSSL(EVP_PKEY) peer = EVP_PKEY_new();
    if (!peer)
        return km_fail_openssl("read the peer's key");

    // X25519 takes any 32 bytes as a key. OpenSSL refuses the secret of zeros that a point of small order gives.
    size_t len = pair->type->key_bytes;
    if (!read_peer_key(pair->pkey, peer_key, peer) || EVP_PKEY_derive_set_peer_ex(context, peer, 0) <= 0 ||
        EVP_PKEY_derive(context, km_buffer_reserve(secret, len), &len) <= 0) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "the peer's public key is not valid: it is not a point on %s, or has a small order",
                       pair->type->curve ?: pair->type->algorithm);
    }
    secret->len += len;
    return KM_SUCCESS;
}

EVP_PKEY *km_key_pair_generate(const km_key_type *type, OSSL_LIB_CTX *library) {
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_name(library, type->algorithm, NULL);
    EVP_PKEY *key = NULL;
    return context && EVP_PKEY_keygen_init(context) > 0 && EVP_PKEY_generate(context, &key) > 0 ? key : NULL;
}

EVP_PKEY *km_key_pair_from_raw(const km_key_type *type, const uint8_t *seed) {
    return EVP_PKEY_new_raw_private_key_ex(NULL, type->algorithm, NULL, seed, type->key_bytes);
}

km_status km_raw_public_key(const km_key_type *type, const EVP_PKEY *key, km_buffer *out) {
    size_t len = type->raw_public_key_bytes;
    if (EVP_PKEY_get_raw_public_key(key, km_buffer_reserve(out, len), &len) <= 0)
        return km_fail_openssl("read a public key");
    out->len += len;
    return KM_SUCCESS;
}

km_status km_raw_key_pair(const km_key_type *type, const EVP_PKEY *key, km_buffer *out) {
    size_t len = type->key_bytes;
    if (EVP_PKEY_get_raw_private_key(key, km_buffer_reserve(out, len), &len) <= 0)
        return km_fail_openssl("read a key's seed");
    out->len += len;
    return km_raw_public_key(type, key, out);
}
