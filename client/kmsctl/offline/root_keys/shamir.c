// libgfshare checks next to nothing. It has no random source until it is given one, and uses that to wipe a context
// too. Its "sharenr" is an index into the array of share numbers. It interpolates whatever it is given, so too few or
// repeated shares give a wrong key and no error.
#include "client/kmsctl/offline/root_keys/shamir.h"

#include <libgfshare.h>
#include <openssl/rand.h>

#include "worker/keyring/root_key_file.h"

// The library's callback cannot fail, and a share made without randomness would be the key itself.
static void fill_random(unsigned char *out, unsigned int len) {
    if (RAND_priv_bytes(out, (int)len) != 1)
        km_panic("OpenSSL gave no random bytes for the shares of a key");
}

km_status km_shamir_split(km_span key, unsigned threshold, unsigned count, km_share *out) {
    if (key.len != KM_AEAD_KEY_BYTES || threshold < KM_MIN_SHARE_THRESHOLD || threshold > count ||
        count > KM_MAX_SHARES)
        km_panic("a key was to be split with impossible numbers");
    km_split split = {.threshold = threshold, .count = count};
    KM_TRY(km_root_key_file_id(key, split.key_id));
    fill_random(split.id, sizeof split.id);

    // The numbers start at 1, because the polynomial's value at 0 is the key.
    uint8_t numbers[KM_MAX_SHARES];
    for (unsigned i = 0; i < count; i++)
        numbers[i] = (uint8_t)(i + 1);
    gfshare_fill_rand = fill_random;
    gfshare_ctx *context = gfshare_ctx_init_enc(numbers, count, (uint8_t)threshold, KM_AEAD_KEY_BYTES);
    if (!context)
        return km_fail(KM_INTERNAL, "libgfshare cannot split the key: %m");
    gfshare_ctx_enc_setsecret(context, (uint8_t *)key.data);
    for (unsigned i = 0; i < count; i++) {
        out[i] = (km_share){.split = split, .number = numbers[i]};
        gfshare_ctx_enc_getshare(context, (uint8_t)i, out[i].value);
    }
    gfshare_ctx_free(context);
    return KM_SUCCESS;
}

km_status km_shamir_combine(const km_share *const *shares, size_t count, km_secret *key) {
    if (count < KM_MIN_SHARE_THRESHOLD || count > KM_MAX_SHARES)
        km_panic("an impossible number of shares was to be combined");
    uint8_t numbers[KM_MAX_SHARES];
    for (size_t i = 0; i < count; i++)
        numbers[i] = (uint8_t)shares[i]->number;
    gfshare_fill_rand = fill_random;
    gfshare_ctx *context = gfshare_ctx_init_dec(numbers, (unsigned)count, KM_AEAD_KEY_BYTES);
    if (!context)
        return km_fail(KM_INTERNAL, "libgfshare cannot combine the shares: %m");
    for (size_t i = 0; i < count; i++)
        gfshare_ctx_dec_giveshare(context, (uint8_t)i, (uint8_t *)shares[i]->value);
    KM_AUTO(km_secret) combined = km_secret_new(KM_AEAD_KEY_BYTES);
    gfshare_ctx_dec_extract(context, combined.data);
    gfshare_ctx_free(context);

    uint8_t id[KM_ID_BYTES];
    KM_TRY(km_root_key_file_id(km_secret_span(&combined), id));
    if (memcmp(id, shares[0]->split.key_id, sizeof id) != 0)
        return km_fail(KM_DATA_LOSS, "the shares do not combine to the key that they name");
    *key = combined;
    combined = (km_secret){0};
    return KM_SUCCESS;
}
