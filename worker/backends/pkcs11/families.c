#include "worker/backends/pkcs11/families.h"

#include "worker/backends/backend.h"
#include "worker/backends/pkcs11/key_pairs.h"
#include "worker/backends/pkcs11/rsa_padding.h"
#include "worker/drivers/pkcs11/aes_gcm.h"

static KM_RESULT run_signature(km_p11_session *session, CK_OBJECT_HANDLE key, CK_MECHANISM *mechanism, km_span input,
                               km_buffer *out) {
    KM_TRY(KM_P11(session, C_SignInit, mechanism, key));
    // More room than the signature needs: a token that finds too little leaves its operation open.
    size_t room = km_signature_limit_bytes();
    CK_ULONG len = room;
    KM_TRY(KM_P11(session, C_Sign, (uint8_t *)input.data, input.len, km_buffer_reserve(out, room), &len));
    out->len += KM_MIN(len, room);
    return KM_SUCCESS;
}

// Adds to a token's refusal which scheme it was asked for.
static KM_RESULT name_unsupported(km_status status, const char *name, const km_signature_scheme *scheme) {
    if (status.code != KM_UNSUPPORTED)
        return status;
    return km_fail(KM_UNSUPPORTED, "the token does not support %s with %s: %s", name, scheme->hash->name,
                   status.message);
}

// ---- AES-GCM

// Tokens state AES sizes in bits or in bytes, so the range is not asked. The family's other ciphers are refused.
static KM_RESULT aes_abilities(km_p11_session *session, const km_key_type *type, km_p11_abilities *out) {
    if (!km_span_starts_with(km_span_of(type->algorithm), "AES-")) {
        out->lack = km_fail(KM_UNSUPPORTED, "Keymill uses no other cipher than AES on a token");
        return KM_SUCCESS;
    }

    size_t nonce_bytes = 0;
    out->lack = km_p11_gcm_probe(session, &nonce_bytes);
    if (out->lack.code == KM_OK && nonce_bytes != type->nonce_bytes)
        out->lack = km_fail(KM_UNSUPPORTED, "the token makes only nonces of %zu bytes, and this type's have %zu",
                            nonce_bytes, type->nonce_bytes);
    out->can = out->lack.code == KM_OK ? KM_CAN_DECRYPT : 0;
    return out->lack.code == KM_UNSUPPORTED ? KM_SUCCESS : out->lack;
}

static KM_RESULT aes_generate(km_p11_session *session, km_p11_key *key) {
    const km_p11_aes_key wanted = {
        .key_bytes = key->type->key_bytes, .id = key->id, .label = key->label, .stored = true};
    return km_p11_aes_generate(session, &wanted, &key->handle);
}

static KM_RESULT aes_decrypt(km_p11_session *session, const km_p11_key *key, km_span associated_data, km_span sealed,
                             km_buffer *out) {
    return km_p11_gcm_open(session, key->handle, key->type->nonce_bytes, associated_data, sealed, out);
}

static KM_RESULT aes_check(km_p11_session *session, const km_p11_key *key, km_buffer *out) {
    (void)out;
    return km_p11_aes_check(session, key->handle, key->type->key_bytes);
}

// ---- RSA

static KM_RESULT rsa_abilities(km_p11_session *session, const km_key_type *type, km_p11_abilities *out) {
    bool signs = km_p11_has_mechanism(session, CKM_RSA_PKCS, CKF_SIGN, type->bits) ||
                 km_p11_has_mechanism(session, CKM_RSA_PKCS_PSS, CKF_SIGN, type->bits);
    bool has_oaep = km_p11_has_mechanism(session, CKM_RSA_PKCS_OAEP, CKF_DECRYPT, type->bits);
    bool decrypts = has_oaep && km_p11_oaep_try(session, km_p11_default_oaep());
    out->can = (signs ? KM_CAN_SIGN : 0) | (has_oaep ? KM_CAN_OAEP : 0) | (decrypts ? KM_CAN_DECRYPT : 0);
    if (!signs)
        out->lack = km_fail(KM_UNSUPPORTED, "the token lacks CKM_RSA_PKCS and CKM_RSA_PKCS_PSS for this size%s",
                            decrypts ? "" : ", and OAEP with SHA-256");
    else if (!decrypts)
        out->lack = km_fail(KM_UNSUPPORTED, "the token lacks %s",
                            has_oaep ? "OAEP with SHA-256" : "CKM_RSA_PKCS_OAEP for this size");
    return KM_SUCCESS;
}

static KM_RESULT rsa_sign(km_p11_session *session, const km_p11_key *key, const km_signature_scheme *scheme,
                          km_span digest, km_buffer *out) {
    if (scheme->pss) {
        CK_RSA_PKCS_PSS_PARAMS params = km_p11_pss_parameters(scheme);
        CK_MECHANISM pss = {CKM_RSA_PKCS_PSS, &params, sizeof params};
        return name_unsupported(run_signature(session, key->handle, &pss, digest, out), "RSA-PSS (with this salt)",
                                scheme);
    }

    KM_AUTO(km_buffer) info = {0};
    KM_TRY(km_digest_info(scheme->hash, digest, &info));
    CK_MECHANISM pkcs1 = {.mechanism = CKM_RSA_PKCS};
    return name_unsupported(run_signature(session, key->handle, &pkcs1, km_buffer_span(&info), out), "RSA PKCS#1 v1.5",
                            scheme);
}

static KM_RESULT rsa_decrypt(km_p11_session *session, const km_p11_key *key, km_span associated_data,
                             km_span ciphertext, km_buffer *out) {
    (void)associated_data; // The worker has refused any.
    const km_signature_scheme scheme = {.hash = km_hash_type_by_id(0)};
    return km_p11_oaep_decrypt(session, key, &scheme, (km_span){0}, ciphertext, out);
}

// ---- ECDSA

static KM_RESULT ecdsa_abilities(km_p11_session *session, const km_key_type *type, km_p11_abilities *out) {
    if (km_p11_has_mechanism(session, CKM_ECDSA, CKF_SIGN, type->bits))
        out->can = KM_CAN_SIGN;
    else
        out->lack = km_fail(KM_UNSUPPORTED, "the token lacks CKM_ECDSA for this size");
    return KM_SUCCESS;
}

static KM_RESULT ecdsa_sign(km_p11_session *session, const km_p11_key *key, const km_signature_scheme *scheme,
                            km_span digest, km_buffer *out) {
    CK_MECHANISM ecdsa = {.mechanism = CKM_ECDSA};
    km_span input = km_ecdsa_cut_digest(key->type, digest);
    return name_unsupported(run_signature(session, key->handle, &ecdsa, input, out), "ECDSA", scheme);
}

// ---- The table

extern const km_key_family km_aead_family, km_rsa_family, km_ecdsa_family;

static const struct {
    const km_key_family *family;
    km_p11_family hooks;
} families[] = {
    {.family = &km_aead_family,
     .hooks = {.abilities = aes_abilities,
               .generate = aes_generate,
               .describe = aes_check,
               .encrypt = km_p11_gcm_seal,
               .decrypt = aes_decrypt}},
    {.family = &km_rsa_family,
     .hooks = {.abilities = rsa_abilities,
               .generate = km_p11_rsa_generate,
               .describe = km_p11_rsa_public_key,
               .sign = rsa_sign,
               .decrypt = rsa_decrypt}},
    {.family = &km_ecdsa_family,
     .hooks = {.abilities = ecdsa_abilities,
               .generate = km_p11_ec_generate,
               .describe = km_p11_ec_public_key,
               .sign = ecdsa_sign}},
};

km_status km_p11_family_find(const km_key_type *type, const km_p11_family **out) {
    for (size_t i = 0; i < KM_COUNT(families); i++) {
        if (families[i].family == type->family) {
            *out = &families[i].hooks;
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_UNSUPPORTED, "a PKCS#11 token cannot hold a key of type %s", type->name);
}
