// A file holds safes, each of which may be encrypted. A safe holds bags: keys, certificates, secrets or more bags.
#include "client/kmsctl/formats/key_file/pkcs12.h"

#include "client/kmsctl/formats/key_file/decryption.h"

typedef STACK_OF(PKCS7) safe_list;
typedef STACK_OF(PKCS12_SAFEBAG) bag_list;

static void free_safes(safe_list *safes) {
    sk_PKCS7_pop_free(safes, PKCS7_free);
}

static void free_bags(bag_list *bags) {
    sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free);
}

KM_OPENSSL_TYPE(PKCS12, PKCS12_free)
KM_OPENSSL_TYPE(safe_list, free_safes)
KM_OPENSSL_TYPE(bag_list, free_bags)

enum { MAX_NESTING = 8 };

typedef struct {
    km_decryption *decryption;
    size_t private_keys, secrets, parts_decrypted;
    km_status first_key; // Whether it could be opened. That matters only if it is the only one.
    km_buffer *out;
} search;

static KM_RESULT damaged(void) {
    return km_fail(KM_INVALID, "is a PKCS#12 file that is damaged");
}

static KM_RESULT open_part(search *run, const X509_ALGOR *scheme, const ASN1_OCTET_STRING *sealed, km_buffer *out) {
    KM_TRY(km_decryption_open(run->decryption, scheme, sealed, out));
    run->parts_decrypted++;
    return KM_SUCCESS;
}

static KM_RESULT read_key(search *run, const PKCS12_SAFEBAG *bag) {
    if (PKCS12_SAFEBAG_get_nid(bag) == NID_pkcs8ShroudedKeyBag) {
        const X509_ALGOR *scheme = NULL;
        const ASN1_OCTET_STRING *sealed = NULL;
        X509_SIG_get0(PKCS12_SAFEBAG_get0_pkcs8(bag), &scheme, &sealed);
        return open_part(run, scheme, sealed, run->out);
    }
    uint8_t *der = NULL;
    int len = i2d_PKCS8_PRIV_KEY_INFO(PKCS12_SAFEBAG_get0_p8inf(bag), &der);
    if (len <= 0)
        return damaged();
    km_buffer_append(run->out, (km_span){der, (size_t)len});
    OPENSSL_clear_free(der, (size_t)len);
    return KM_SUCCESS;
}

static KM_RESULT search_bags(search *run, const bag_list *bags, int depth) {
    if (depth > MAX_NESTING)
        return km_fail(KM_INVALID, "is a PKCS#12 file whose bags are nested more than %d deep", MAX_NESTING);
    for (int i = 0; i < sk_PKCS12_SAFEBAG_num(bags); i++) {
        const PKCS12_SAFEBAG *bag = sk_PKCS12_SAFEBAG_value(bags, i);
        int kind = PKCS12_SAFEBAG_get_nid(bag);
        if (kind == NID_safeContentsBag) {
            KM_TRY(search_bags(run, PKCS12_SAFEBAG_get0_safes(bag), depth + 1));
        } else if (kind == NID_secretBag) {
            run->secrets++;
        } else if (kind == NID_keyBag || kind == NID_pkcs8ShroudedKeyBag) {
            if (run->private_keys == 0)
                run->first_key = read_key(run, bag);
            run->private_keys++;
        }
    }
    return KM_SUCCESS;
}

static KM_RESULT open_safe(search *run, PKCS7 *safe, bag_list **out) {
    if (PKCS7_type_is_data(safe)) {
        *out = safe->d.data ? PKCS12_unpack_p7data(safe) : NULL;
        return *out ? KM_SUCCESS : damaged();
    }
    if (!PKCS7_type_is_encrypted(safe))
        return km_fail(KM_INVALID, "is a PKCS#12 file that is encrypted to a certificate, not with a passphrase");
    const PKCS7_ENC_CONTENT *content = safe->d.encrypted ? safe->d.encrypted->enc_data : NULL;
    if (!content || !content->enc_data)
        return damaged();
    KM_AUTO(km_buffer) plain = {0};
    KM_TRY(open_part(run, content->algorithm, content->enc_data, &plain));
    const uint8_t *at = plain.data;
    *out = (bag_list *)ASN1_item_d2i(NULL, &at, (long)plain.len, ASN1_ITEM_rptr(PKCS12_SAFEBAGS));
    return *out ? KM_SUCCESS : damaged();
}

// Every safe has to open, also one that seems to be for certificates: only then is it known to hold no second key.
static KM_RESULT search_file(search *run, const PKCS12 *file) {
    KM_OPENSSL(safe_list) safes = PKCS12_unpack_authsafes(file);
    if (!safes)
        return damaged();
    for (int i = 0; i < sk_PKCS7_num(safes); i++) {
        KM_OPENSSL(bag_list) bags = NULL;
        KM_TRY(open_safe(run, sk_PKCS7_value(safes, i), &bags));
        KM_TRY(search_bags(run, bags, 0));
    }

    if (run->private_keys > 1)
        return km_fail(KM_INVALID, "holds more than one private key (%zu); import them one at a time",
                       run->private_keys);
    if (run->private_keys == 0 && run->secrets > 0)
        return km_fail(KM_INVALID, "is a PKCS#12 file with a symmetric key, which has to be given as bytes instead");
    if (run->private_keys == 0)
        return km_fail(KM_INVALID, "is a PKCS#12 file with no private key");
    return run->first_key;
}

// Tells a wrong passphrase from damage, and from a file with two passphrases, by which parts the given one fits.
static KM_RESULT explain_outcome(const search *run, const PKCS12 *file, km_status mac, km_status contents) {
    if (mac.code == KM_UNAUTHENTICATED && run->parts_decrypted > 0)
        return km_fail(KM_INVALID, "is a PKCS#12 file that decrypts, but fails its integrity check: it is damaged, or "
                                   "that check has a passphrase of its own");
    KM_TRY(mac);
    bool fits_a_part = PKCS12_mac_present(file) || run->parts_decrypted > 0;
    if (contents.code == KM_UNAUTHENTICATED && fits_a_part && run->decryption->passphrase)
        return km_fail(KM_INVALID, "is a PKCS#12 file with two passphrases; export the key again with only one");
    return contents;
}

km_status km_pkcs12_private_key(km_span der, const char *passphrase, km_buffer *out) {
    const uint8_t *at = der.data;
    KM_OPENSSL(PKCS12) file = d2i_PKCS12(NULL, &at, (long)der.len);
    if (!file)
        return km_fail(KM_NOT_FOUND, "is not a PKCS#12 file");

    KM_AUTO(km_decryption) decryption = {0};
    KM_TRY(km_decryption_start(&decryption, passphrase));
    search run = {.decryption = &decryption, .out = out};
    km_status contents = search_file(&run, file);
    return explain_outcome(&run, file, km_decryption_check_mac(&decryption, file), contents);
}
