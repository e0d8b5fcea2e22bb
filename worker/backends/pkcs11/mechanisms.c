#include "worker/backends/pkcs11/mechanisms.h"

// PKCS#11 3.0 added SHA-3, and p11-kit's header of Debian 12 predates it.
enum { P11_SHA3_256 = 0x2B0, P11_SHA3_224 = 0x2B5, P11_SHA3_384 = 0x2C0, P11_SHA3_512 = 0x2D0 };
enum { MGF1_SHA3_224 = 6, MGF1_SHA3_256, MGF1_SHA3_384, MGF1_SHA3_512 };

static const struct {
    CK_MECHANISM_TYPE hash;
    CK_ULONG mgf;
} pss_hashes[] = {
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA224] = {CKM_SHA224, CKG_MGF1_SHA224},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA256] = {CKM_SHA256, CKG_MGF1_SHA256},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA384] = {CKM_SHA384, CKG_MGF1_SHA384},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA512] = {CKM_SHA512, CKG_MGF1_SHA512},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_224] = {P11_SHA3_224, MGF1_SHA3_224},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_256] = {P11_SHA3_256, MGF1_SHA3_256},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_384] = {P11_SHA3_384, MGF1_SHA3_384},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_512] = {P11_SHA3_512, MGF1_SHA3_512},
};

static const CK_RSA_PKCS_OAEP_PARAMS oaep_sha256 = {
    .hashAlg = CKM_SHA256, .mgf = CKG_MGF1_SHA256, .source = CKZ_DATA_SPECIFIED};

// A size of 0 passes any range, and so does a token that states none.
static bool has(km_p11_session *session, CK_MECHANISM_TYPE mechanism, CK_FLAGS uses, CK_ULONG size) {
    CK_MECHANISM_INFO info;
    return session->calls->C_GetMechanismInfo(session->slot, mechanism, &info) == CKR_OK &&
           (info.flags & uses) == uses &&
           (size == 0 || info.ulMaxKeySize == 0 || (info.ulMinKeySize <= size && size <= info.ulMaxKeySize));
}

// The list of mechanisms does not say which hashes OAEP takes, and SoftHSM 2.6 takes only SHA-1. So this starts an
// encryption to a made-up public key. A token that will not hold such a key is taken at its word.
static bool has_oaep_sha256(km_p11_session *session) {
    static const uint8_t f4[] = {1, 0, 1};
    uint8_t modulus[256], sealed[sizeof modulus];
    memset(modulus, 0xC5, sizeof modulus);
    CK_ATTRIBUTE template[] = {KM_P11_NUMBER(CKA_CLASS, CKO_PUBLIC_KEY),
                               KM_P11_NUMBER(CKA_KEY_TYPE, CKK_RSA),
                               KM_P11_FLAG(CKA_TOKEN, CK_FALSE),
                               KM_P11_FLAG(CKA_ENCRYPT, CK_TRUE),
                               KM_P11_BYTES(CKA_MODULUS, KM_SPAN(modulus)),
                               KM_P11_BYTES(CKA_PUBLIC_EXPONENT, KM_SPAN(f4))};
    CK_OBJECT_HANDLE key = 0;
    if (session->calls->C_CreateObject(session->handle, template, KM_COUNT(template), &key) != CKR_OK)
        return true;
    CK_RSA_PKCS_OAEP_PARAMS params = oaep_sha256;
    CK_RV result =
        session->calls->C_EncryptInit(session->handle, &(CK_MECHANISM){CKM_RSA_PKCS_OAEP, &params, sizeof params}, key);
    if (result == CKR_OK) // Only this ends the operation.
        session->calls->C_Encrypt(session->handle, modulus, 1, sealed, &(CK_ULONG){sizeof sealed});
    session->calls->C_DestroyObject(session->handle, key);
    return result != CKR_ARGUMENTS_BAD && result != CKR_MECHANISM_PARAM_INVALID;
}

unsigned km_p11_abilities(km_p11_session *session, const km_key_type *type) {
    if (type->family == KM_FAMILY_ECDSA)
        return has(session, CKM_ECDSA, CKF_SIGN, type->bits) ? KM_CAN_SIGN : 0;
    if (type->family == KM_FAMILY_RSA) {
        bool signs =
            has(session, CKM_RSA_PKCS, CKF_SIGN, type->bits) || has(session, CKM_RSA_PKCS_PSS, CKF_SIGN, type->bits);
        bool decrypts = has(session, CKM_RSA_PKCS_OAEP, CKF_DECRYPT, type->bits) && has_oaep_sha256(session);
        return (signs ? KM_CAN_SIGN : 0) | (decrypts ? KM_CAN_DECRYPT : 0);
    }
    // Tokens state AES sizes in bits or in bytes, so the range is not asked.
    bool is_aes = km_span_starts_with(km_span_of(type->algorithm), "AES-");
    return is_aes && has(session, CKM_AES_GCM, CKF_ENCRYPT | CKF_DECRYPT, 0) ? KM_CAN_DECRYPT : 0;
}

static KM_RESULT sign_with(km_p11_session *session, CK_OBJECT_HANDLE key, CK_MECHANISM *mechanism, km_span input,
                           km_buffer *out) {
    KM_TRY(KM_P11(session, C_SignInit, mechanism, key));
    CK_ULONG len = KM_MAX_ENVELOPE_EXTRA_BYTES;
    KM_TRY(KM_P11(session, C_Sign, (uint8_t *)input.data, input.len, km_buffer_reserve(out, len), &len));
    out->len += KM_MIN(len, KM_MAX_ENVELOPE_EXTRA_BYTES);
    return KM_SUCCESS;
}

static KM_RESULT sign_digest(km_p11_session *session, CK_OBJECT_HANDLE key, const km_key_type *type,
                             const km_signature_scheme *scheme, km_span digest, km_buffer *out) {
    if (type->family == KM_FAMILY_ECDSA)
        return sign_with(session, key, &(CK_MECHANISM){.mechanism = CKM_ECDSA}, km_ecdsa_cut_digest(type, digest), out);
    if (scheme->pss) {
        CK_RSA_PKCS_PSS_PARAMS params = {.hashAlg = pss_hashes[scheme->hash->id].hash,
                                         .mgf = pss_hashes[scheme->hash->id].mgf,
                                         .sLen = (CK_ULONG)scheme->salt_bytes};
        return sign_with(session, key, &(CK_MECHANISM){CKM_RSA_PKCS_PSS, &params, sizeof params}, digest, out);
    }
    KM_AUTO(km_buffer) info = {0};
    KM_TRY(km_digest_info(scheme->hash, digest, &info));
    return sign_with(session, key, &(CK_MECHANISM){.mechanism = CKM_RSA_PKCS}, km_buffer_span(&info), out);
}

km_status km_p11_sign(km_p11_session *session, CK_OBJECT_HANDLE key, const km_key_type *type,
                      const km_signature_scheme *scheme, km_span digest, km_buffer *out) {
    km_status status = sign_digest(session, key, type, scheme, digest, out);
    if (status.code != KM_UNSUPPORTED)
        return status;
    const char *name = type->family == KM_FAMILY_ECDSA ? "ECDSA"
                       : scheme->pss                   ? "RSA-PSS (with this salt)"
                                                       : "RSA PKCS#1 v1.5";
    return km_fail(KM_UNSUPPORTED, "the token does not support %s with %s: %s", name, scheme->hash->name,
                   status.message);
}

km_status km_p11_rsa_decrypt(km_p11_session *session, CK_OBJECT_HANDLE key, km_span ciphertext, km_buffer *out) {
    CK_RSA_PKCS_OAEP_PARAMS params = oaep_sha256;
    return km_p11_decrypt(session, key, &(CK_MECHANISM){CKM_RSA_PKCS_OAEP, &params, sizeof params}, ciphertext, out);
}
