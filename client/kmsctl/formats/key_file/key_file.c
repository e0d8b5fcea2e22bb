#include "client/kmsctl/formats/key_file/key_file.h"

#include <openssl/core_names.h>

#include "client/kmsctl/formats/key_file/bare_key.h"
#include "client/kmsctl/formats/key_file/private_key.h"
#include "client/kmsctl/formats/key_file/public_key.h"
#include "client/kmsctl/formats/key_file/vault_export.h"
#include "common/crypto/key_der.h"
#include "common/crypto/key_family.h"
#include "common/crypto/pkcs8_import.h"
#include "common/crypto/seed_key.h"

const char *const km_key_format_names[] = {"auto", "raw", "text", "hex", "base64", NULL};

void km_key_file_free(km_key_file *key) {
    km_buffer_free(&key->material);
    km_buffer_free(&key->notes);
}

static KM_RESULT unsupported(const EVP_PKEY *key) {
    KM_AUTO(km_buffer) description = {0};
    km_key_describe_unsupported(key, &description);
    return km_fail(KM_INVALID, "holds %s", km_buffer_text(&description));
}

// A Keymill key has no place for these restrictions, but verifiers that have the key's certificate insist on them.
static void note_pss_restrictions(km_span pkcs8, km_buffer *notes) {
    KM_OPENSSL(EVP_PKEY) key = km_pkcs8_read_pss_key(pkcs8);
    if (!key)
        return;
    km_buffer_append_text(notes, "The file marks the key for PSS signatures only. Keymill keeps it as a plain RSA key, "
                                 "so use a policy to allow only signing.\n");

    // OpenSSL leaves out a hash that is the default one.
    char hash[32] = "SHA1", mask_hash[32] = "SHA1";
    int salt_bytes = 0;
    if (EVP_PKEY_get_int_param(key, OSSL_PKEY_PARAM_RSA_PSS_SALTLEN, &salt_bytes) != 1)
        return;
    EVP_PKEY_get_utf8_string_param(key, OSSL_PKEY_PARAM_RSA_DIGEST, hash, sizeof hash, NULL);
    EVP_PKEY_get_utf8_string_param(key, OSSL_PKEY_PARAM_RSA_MGF1_DIGEST, mask_hash, sizeof mask_hash, NULL);
    const km_hash_type *known = NULL;
    if (strcmp(hash, mask_hash) == 0 && km_hash_type_find(km_span_of(hash), &known).code == KM_OK &&
        !known->import_only)
        km_buffer_printf(notes, "To keep to the file's PSS parameters, sign with --hash %s --salt %d.\n", known->name,
                         salt_bytes);
    else
        km_buffer_printf(notes,
                         "Keymill cannot sign with the file's PSS parameters (%s, and MGF1 with %s), so a verifier "
                         "that insists on them will refuse its signatures.\n",
                         hash, mask_hash);
}

// Only the user can say whether an EC key is to sign or to agree.
static const km_key_type *type_for(const EVP_PKEY *key, const km_key_type *wanted) {
    return wanted && km_key_type_fits(wanted, key) ? wanted : km_key_type_of(key);
}

static KM_RESULT take_type(const km_key_type *found, const km_key_type *wanted, const char *half, km_key_file *out) {
    if (wanted && wanted != found)
        return km_fail(KM_INVALID, "holds a %s key of type %s, not %s", half, found->name, wanted->name);
    out->type = found;
    return KM_SUCCESS;
}

static KM_RESULT accept_private_key(km_span pkcs8, const km_key_type *wanted, km_key_file *out) {
    // Such a key goes as it is to the worker, which has the algorithm to check it with.
    km_seed_key seed_key;
    km_status status = km_seed_key_read(pkcs8, &seed_key);
    if (status.code == KM_OK) {
        km_buffer_append(&out->material, pkcs8);
        return take_type(seed_key.type, wanted, "private", out);
    }

    KM_OPENSSL(EVP_PKEY) key = NULL;
    if (status.code == KM_NOT_FOUND)
        status = km_pkcs8_import(pkcs8, &key);
    if (status.code != KM_OK)
        return km_fail(status.code, "cannot be imported: %s", status.message);
    const km_key_type *type = type_for(key, wanted);
    if (!type)
        return unsupported(key);
    KM_TRY(take_type(type, wanted, "private", out));

    if (type->family->normalize)
        KM_TRY(type->family->normalize(key));
    note_pss_restrictions(pkcs8, &out->notes);
    return km_private_key_to_der(key, &out->material);
}

static KM_RESULT parse_key(km_span bytes, km_key_file_hints hints, km_key_file *out) {
    bool symmetric = hints.type && !hints.type->is_asymmetric;
    if (hints.format == KM_KEY_AUTO) {
        KM_AUTO(km_buffer) pkcs8 = {0};
        km_status status = km_private_key_find(bytes, hints.passphrase, &pkcs8);
        if (status.code == KM_OK)
            return accept_private_key(km_buffer_span(&pkcs8), hints.type, out);
        if (status.code == KM_UNAUTHENTICATED && symmetric)
            return km_fail(KM_INVALID, "holds an encrypted private key, not a key of type %s", hints.type->name);
        if (status.code != KM_NOT_FOUND)
            return status;
    }

    if (symmetric)
        return km_bare_key_parse_bytes(bytes, &hints, out);
    if (!hints.type)
        hints.type = km_bare_key_pair_type(bytes);
    if (hints.type && hints.type->raw_public_key_bytes)
        return km_bare_key_parse_seed(bytes, &hints, out);

    if (hints.format != KM_KEY_AUTO)
        return km_fail(KM_INVALID, "needs no --format unless --type is symmetric or has a seed, as ed25519 does");
    return km_fail(KM_INVALID,
                   "holds %zu bytes that are no private key in PEM, DER or PKCS#12; for a symmetric key or a bare "
                   "seed, name its --type",
                   bytes.len);
}

// Several types have keys of 32 bytes, so only the type that Vault states tells them apart. An HMAC key can be exported
// from a key of any type.
static KM_RESULT check_vault_type(const km_vault_export *export, const km_key_type *wanted) {
    if (!wanted || wanted->is_own_hmac_key || export->type.len == 0 || km_span_is(export->type, wanted->name))
        return KM_SUCCESS;
    return km_fail(KM_INVALID, "holds Vault's export of a key of type %.*s, not %s", KM_SHOW(export->type),
                   wanted->name);
}

// Vault exports a seed together with its public key. What has only a seed's size is the public key or the HMAC key.
static bool lacks_seed(const km_vault_export *export, const km_key_type *wanted) {
    if (!wanted && km_key_type_find_native(export->type, &wanted).code != KM_OK)
        return false;
    return km_bare_key_is_seed_sized(wanted, export->value);
}

static KM_RESULT parse_vault_export(const km_vault_export *export, km_key_file_hints hints, km_key_file *out) {
    KM_TRY(check_vault_type(export, hints.type));
    if (lacks_seed(export, hints.type))
        return km_fail(KM_INVALID, "holds only a public key or a symmetric key from Vault; export the signing-key");

    if (hints.type && !hints.type->is_asymmetric && !km_span_starts_with(export->value, "-----"))
        hints.format = KM_KEY_BASE64;
    KM_TRY(parse_key(export->value, hints, out));

    if (!km_span_is(export->version, "1"))
        km_buffer_printf(&out->notes,
                         "This is version %.*s in Vault, and its ciphertexts and signatures name that number. An "
                         "import takes the key's next number; 'kmsctl migrate vault' keeps Vault's.\n",
                         KM_SHOW(export->version));
    return KM_SUCCESS;
}

static KM_RESULT parse_public_key(km_span bytes, const km_key_type *wanted, km_key_file *out) {
    KM_AUTO(km_buffer) der = {0};
    km_status status = km_public_key_find(bytes, &der);
    if (status.code == KM_PRECONDITION)
        return km_fail(KM_INVALID, "holds a private key; import it without --public, or take out its public key with "
                                   "'openssl pkey -pubout'");
    KM_TRY(status);

    const km_key_type *seed_type = km_seed_key_public_type(km_buffer_span(&der));
    if (seed_type) {
        km_buffer_append(&out->material, km_buffer_span(&der));
        return take_type(seed_type, wanted, "public", out);
    }

    KM_OPENSSL(EVP_PKEY) key = NULL;
    if (km_public_key_from_der(km_buffer_span(&der), &key).code != KM_OK)
        return km_fail(KM_INVALID, "holds no whole public key of a type that Keymill supports");
    const km_key_type *type = type_for(key, wanted);
    if (!type)
        return km_fail(KM_INVALID, "holds a %d-bit %s public key, which is of no type that Keymill supports",
                       EVP_PKEY_get_bits(key), EVP_PKEY_get0_type_name(key) ?: "unknown");
    KM_TRY(take_type(type, wanted, "public", out));
    return km_public_key_to_der(key, &out->material);
}

km_status km_key_file_parse(km_span bytes, const km_key_file_hints *hints, km_key_file *out) {
    if (bytes.len == 0)
        return km_fail(KM_INVALID, "is empty");
    if (hints->public_only)
        return parse_public_key(bytes, hints->type, out);
    if (hints->format != KM_KEY_AUTO)
        return parse_key(bytes, *hints, out);

    KM_AUTO(km_arena) arena = {0};
    km_vault_export export;
    km_status status = km_vault_export_parse(bytes, &arena, &export);
    if (status.code == KM_NOT_FOUND)
        return parse_key(bytes, *hints, out);
    KM_TRY(status);
    return parse_vault_export(&export, *hints, out);
}
