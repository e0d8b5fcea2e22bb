// Hashing, signing and verifying. The arithmetic is OpenSSL's; the oddities are the card's.
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/rsa.h>

#include "common/crypto/key_der.h"
#include "common/crypto/signature.h"
#include "tests/card_emulator/functions.h"

enum { PKCS1_PADDING_BYTES = 11, MAX_SIGNATURE_BYTES = KM_CARD_MAX_RSA_BITS / 8 };

KM_OPENSSL_TYPE(BN_CTX, BN_CTX_free)

uint32_t km_emu_hash_initialize(km_emu_call *call) {
    static const char *const digests[] = {"SHA1", "SHA224", "SHA256", "SHA512-224", "SHA512-256", "SHA384", "SHA512"};
    km_emu_card *card = call->card;
    km_xdr_number(&call->in); // The session.
    uint32_t digest = km_xdr_number(&call->in), slot = 0;
    km_span hmac_key = km_xdr_bytes(&call->in); // HMAC is not emulated.
    KM_EMU_TRY(km_emu_arguments_whole(call));
    if (digest < 1 || digest > KM_COUNT(digests) || hmac_key.len > 0)
        return KM_CARD_BAD_ARGUMENTS;
    while (slot < KM_COUNT(card->hashes) && card->hashes[slot].context)
        slot++;
    KM_OPENSSL(EVP_MD) md = EVP_MD_fetch(NULL, digests[digest - 1], NULL);
    KM_OPENSSL(EVP_MD_CTX) context = EVP_MD_CTX_new();
    if (slot == KM_COUNT(card->hashes) || !md || !context || EVP_DigestInit_ex2(context, md, NULL) <= 0)
        return KM_CARD_CORE_BUSY;
    card->hashes_made = card->hashes_made % 0x7FFF + 1;
    card->hashes[slot].number = card->hashes_made << 16 | slot;
    card->hashes[slot].context = context;
    context = NULL;
    km_buffer_append_u32(call->out, card->hashes[slot].number);
    return KM_CARD_OK;
}

static EVP_MD_CTX **find_hash(km_emu_card *card, uint32_t number) {
    uint32_t slot = number & 0xFFFF;
    bool found = slot < KM_COUNT(card->hashes) && card->hashes[slot].context && card->hashes[slot].number == number;
    return found ? &card->hashes[slot].context : NULL;
}

uint32_t km_emu_hash_update(km_emu_call *call) {
    EVP_MD_CTX **context = find_hash(call->card, km_xdr_number(&call->in));
    km_span data = km_xdr_bytes(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    return km_emu_require(context && EVP_DigestUpdate(*context, data.data, data.len) > 0, KM_CARD_BAD_ARGUMENTS);
}

// Uses the handle up. For RSA, the card builds the DigestInfo only on this path.
static uint32_t finish_hash(km_emu_card *card, uint32_t number, bool for_rsa, km_buffer *out) {
    EVP_MD_CTX **slot = find_hash(card, number);
    if (!slot)
        return KM_CARD_BAD_ARGUMENTS;
    KM_OPENSSL(EVP_MD_CTX) context = *slot;
    *slot = NULL;
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned len = 0;
    KM_EMU_TRY(km_emu_require(EVP_DigestFinal_ex(context, digest, &len) > 0, KM_CARD_BAD_ARGUMENTS));
    if (!for_rsa) {
        km_buffer_append(out, (km_span){digest, len});
        return KM_CARD_OK;
    }
    km_hash_type hash = {.algorithm = EVP_MD_CTX_get0_name(context)};
    return km_emu_require(km_digest_info(&hash, (km_span){digest, len}, out).code == KM_OK, KM_CARD_BAD_ARGUMENTS);
}

// ECDSA cuts a long digest, but the card reduces it modulo the order. This gives the digest for which OpenSSL, cutting
// it to the order's bits, arrives at the card's number.
static uint32_t reduce_digest(const km_emu_key *key, km_buffer *digest) {
    int bits = EVP_PKEY_get_bits(key->pkey), width = (bits + 7) / 8;
    KM_OPENSSL(BN_CTX) scratch = BN_CTX_new();
    KM_OPENSSL(BIGNUM) number = BN_bin2bn(digest->data, (int)digest->len, NULL);
    KM_OPENSSL(BIGNUM) order = NULL;
    km_buffer_truncate(digest, 0);
    if (!scratch || !number || EVP_PKEY_get_bn_param(key->pkey, OSSL_PKEY_PARAM_EC_ORDER, &order) <= 0 ||
        !BN_nnmod(number, number, order, scratch) || !BN_lshift(number, number, 8 * width - bits) ||
        BN_bn2binpad(number, km_buffer_reserve(digest, (size_t)width), width) < 0)
        return KM_CARD_BAD_ARGUMENTS;
    digest->len = (size_t)width;
    return KM_CARD_OK;
}

// The card does not work out a public point that the DER left out.
static bool lacks_public_point(const km_emu_key *key) {
    int included = 1;
    return EVP_PKEY_get_int_param(key->pkey, OSSL_PKEY_PARAM_EC_INCLUDE_PUBLIC, &included) > 0 && !included;
}

// Finds the key, and turns the hash handle or the input into what OpenSSL is to sign.
static uint32_t prepare(km_emu_card *card, uint32_t handle, uint32_t hash, km_span input, km_emu_key **key,
                        km_buffer *message) {
    KM_EMU_TRY(km_emu_require((hash == 0) != (input.len == 0), KM_CARD_BAD_ARGUMENTS));
    KM_EMU_TRY(km_emu_use_key(card, handle, KM_CARD_FLAG_SIGN, key));
    km_buffer_append(message, input);
    if (hash)
        KM_EMU_TRY(finish_hash(card, hash, !(*key)->curve, message));
    if (!(*key)->curve)
        return km_emu_require(message->len + PKCS1_PADDING_BYTES <= (size_t)EVP_PKEY_get_size((*key)->pkey),
                              KM_CARD_RESULT_TOO_LONG);
    return lacks_public_point(*key) ? KM_CARD_ASN1_PARSE_FAILED : reduce_digest(*key, message);
}

// With no digest set, OpenSSL's RSA pads what it is given as PKCS#1 v1.5, and adds no DigestInfo.
static bool sign(const km_emu_key *key, km_span message, km_buffer *out) {
    uint8_t bytes[MAX_SIGNATURE_BYTES];
    size_t len = sizeof bytes;
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, key->pkey, NULL);
    if (!context || EVP_PKEY_sign_init(context) <= 0 ||
        EVP_PKEY_sign(context, bytes, &len, message.data, message.len) <= 0)
        return false;
    if (key->curve)
        return km_ecdsa_der_to_fixed(km_key_type_of(key->pkey), (km_span){bytes, len}, out).code == KM_OK;
    km_buffer_append(out, (km_span){bytes, len});
    return true;
}

uint32_t km_emu_sign(km_emu_call *call) {
    uint32_t handle = km_xdr_number(&call->in), hash = km_xdr_number(&call->in);
    km_span input = km_xdr_bytes(&call->in);
    uint32_t max_bytes = km_xdr_number(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_reply_has_room(call, max_bytes));
    km_emu_key *key = NULL;
    KM_AUTO(km_buffer) message = {0};
    KM_AUTO(km_buffer) signature = {0};
    KM_EMU_TRY(prepare(call->card, handle, hash, input, &key, &message));
    if (key->type != KM_CARD_RSA_PRIVATE && key->type != KM_CARD_EC_PRIVATE)
        return KM_CARD_UNSUPPORTED_KEY;
    KM_EMU_TRY(km_emu_require(sign(key, km_buffer_span(&message), &signature), KM_CARD_ASN1_PARSE_FAILED));
    KM_EMU_TRY(km_emu_require(signature.len <= max_bytes, KM_CARD_RESULT_TOO_LONG));
    km_xdr_put_bytes(call->out, km_buffer_span(&signature));
    call->rsa_bits = key->curve ? 0 : (unsigned)EVP_PKEY_get_bits(key->pkey);
    call->card->signatures++;
    return KM_CARD_OK;
}

uint32_t km_emu_verify(km_emu_call *call) {
    uint32_t handle = km_xdr_number(&call->in), hash = km_xdr_number(&call->in);
    km_span input = km_xdr_bytes(&call->in), signature = km_xdr_bytes(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    km_emu_key *key = NULL;
    KM_AUTO(km_buffer) message = {0};
    KM_AUTO(km_buffer) der = {0};
    KM_EMU_TRY(prepare(call->card, handle, hash, input, &key, &message));
    if (key->curve) {
        if (km_ecdsa_fixed_to_der(km_key_type_of(key->pkey), signature, &der).code != KM_OK)
            return KM_CARD_BAD_ARGUMENTS;
        signature = km_buffer_span(&der);
    }
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, key->pkey, NULL);
    bool valid = context && EVP_PKEY_verify_init(context) > 0 &&
                 EVP_PKEY_verify(context, signature.data, signature.len, message.data, message.len) == 1;
    ERR_clear_error();
    return km_emu_require(valid, KM_CARD_INVALID_SIGNATURE);
}
