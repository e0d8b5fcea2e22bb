#include "worker/backends/pkcs11/families.h"

#include "worker/backends/backend.h"
#include "worker/backends/pkcs11/key_pairs.h"
#include "worker/backends/pkcs11/rsa_padding.h"

// A size of 0 passes any range, and so does a token that states none.
static bool has(km_p11_session *session, CK_MECHANISM_TYPE mechanism, CK_FLAGS uses, CK_ULONG size) {
    CK_MECHANISM_INFO info;
    return session->calls->C_GetMechanismInfo(session->slot, mechanism, &info) == CKR_OK &&
           (info.flags & uses) == uses &&
           (size == 0 || info.ulMaxKeySize == 0 || (info.ulMinKeySize <= size && size <= info.ulMaxKeySize));
}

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
static unsigned aes_abilities(km_p11_session *session, const km_key_type *type) {
    bool is_aes = km_span_starts_with(km_span_of(type->algorithm), "AES-");
    return is_aes && has(session, CKM_AES_GCM, CKF_ENCRYPT | CKF_DECRYPT, 0) ? KM_CAN_DECRYPT : 0;
}

static KM_RESULT aes_generate(km_p11_session *session, km_p11_key *key) {
    return km_p11_aes_generate(session, key->type->key_bytes, key->id, key->label, &key->handle);
}

static KM_RESULT aes_check(km_p11_session *session, const km_p11_key *key, km_buffer *out) {
    (void)out;
    return km_p11_aes_check(session, key->handle, key->type->key_bytes);
}

// ---- RSA

static unsigned rsa_abilities(km_p11_session *session, const km_key_type *type) {
    unsigned abilities = 0;
    if (has(session, CKM_RSA_PKCS, CKF_SIGN, type->bits) || has(session, CKM_RSA_PKCS_PSS, CKF_SIGN, type->bits))
        abilities |= KM_CAN_SIGN;
    if (has(session, CKM_RSA_PKCS_OAEP, CKF_DECRYPT, type->bits))
        abilities |= KM_CAN_OAEP | (km_p11_oaep_try(session, km_p11_default_oaep()) ? KM_CAN_DECRYPT : 0);
    return abilities;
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

static KM_RESULT rsa_decrypt(km_p11_session *session, CK_OBJECT_HANDLE key, km_span associated_data, km_span ciphertext,
                             km_buffer *out) {
    (void)associated_data; // The worker has refused any.
    return km_p11_oaep_decrypt(session, key, km_p11_default_oaep(), ciphertext, out);
}

// ---- ECDSA

static unsigned ecdsa_abilities(km_p11_session *session, const km_key_type *type) {
    return has(session, CKM_ECDSA, CKF_SIGN, type->bits) ? KM_CAN_SIGN : 0;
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
               .encrypt = km_p11_aes_seal,
               .decrypt = km_p11_aes_open}},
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
