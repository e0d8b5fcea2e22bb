#include "worker/keys/ciphers.h"

#include "common/crypto/openssl.h"

static KM_RESULT key_slot(struct km_cipher_slot *slot, const km_unwrapped_key *key, const char *algorithm) {
    bool same_cipher = slot->serial != 0 && slot->algorithm == algorithm;
    slot->serial = 0; // If keying fails, the slot must not pass for the key that it had.

    KM_OPENSSL(EVP_CIPHER) cipher = same_cipher ? NULL : EVP_CIPHER_fetch(NULL, algorithm, NULL);
    if (!slot->context)
        slot->context = EVP_CIPHER_CTX_new();
    else if (!same_cipher) // A new cipher alone would keep the flags, such as that of CBC without padding.
        EVP_CIPHER_CTX_reset(slot->context);
    if (!slot->context || (!same_cipher && !cipher) ||
        EVP_EncryptInit_ex2(slot->context, cipher, key->working_key, NULL, NULL) <= 0)
        return km_fail_openssl("set a cipher's key");

    slot->algorithm = algorithm;
    slot->serial = key->working_key_serial;
    return KM_SUCCESS;
}

km_status km_ciphers_keyed_as(km_ciphers *ciphers, const km_unwrapped_key *key, const char *algorithm,
                              EVP_CIPHER_CTX **out) {
    if (key->working_key_serial == 0)
        return km_fail(KM_INTERNAL, "the key has no working key");
    struct km_cipher_slot *slot = &ciphers->slots[key->working_key_serial % KM_CIPHER_SLOTS];
    if (slot->serial != key->working_key_serial || slot->algorithm != algorithm)
        KM_TRY(key_slot(slot, key, algorithm));
    *out = slot->context;
    return KM_SUCCESS;
}

void km_ciphers_free(km_ciphers *ciphers) {
    for (size_t i = 0; i < KM_CIPHER_SLOTS; i++)
        EVP_CIPHER_CTX_free(ciphers->slots[i].context);
    *ciphers = (km_ciphers){0};
}
