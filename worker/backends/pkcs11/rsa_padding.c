#include "worker/backends/pkcs11/rsa_padding.h"

#include <openssl/core_names.h>

#include "common/crypto/oaep.h"
#include "common/pkcs11/hashes.h"
#include "worker/drivers/pkcs11/decryption.h"

static const km_hash_type *mgf1_hash_of(const km_signature_scheme *scheme) {
    return scheme->mgf1_hash ? scheme->mgf1_hash : scheme->hash;
}

CK_RSA_PKCS_PSS_PARAMS km_p11_pss_parameters(const km_signature_scheme *scheme) {
    return (CK_RSA_PKCS_PSS_PARAMS){.hashAlg = km_pkcs11_hash_of(scheme->hash).mechanism,
                                    .mgf = km_pkcs11_hash_of(mgf1_hash_of(scheme)).mgf1,
                                    .sLen = (CK_ULONG)scheme->salt_bytes};
}

// The result borrows the label.
static CK_RSA_PKCS_OAEP_PARAMS oaep_parameters(const km_signature_scheme *scheme, km_span label) {
    return (CK_RSA_PKCS_OAEP_PARAMS){.hashAlg = km_pkcs11_hash_of(scheme->hash).mechanism,
                                     .mgf = km_pkcs11_hash_of(mgf1_hash_of(scheme)).mgf1,
                                     .source = CKZ_DATA_SPECIFIED,
                                     .pSourceData = label.len > 0 ? (void *)label.data : NULL,
                                     .ulSourceDataLen = label.len};
}

CK_RSA_PKCS_OAEP_PARAMS km_p11_default_oaep(void) {
    return oaep_parameters(&(km_signature_scheme){.hash = km_hash_type_by_id(0)}, (km_span){0});
}

// The list of mechanisms does not say which hashes OAEP takes, and SoftHSM 2.6 takes only SHA-1. Nor can a decryption
// tell, since that SoftHSM then ignores a label. So this starts an encryption to a made-up public key. A token that
// will not hold such a key is taken at its word.
bool km_p11_oaep_try(km_p11_session *session, CK_RSA_PKCS_OAEP_PARAMS parameters) {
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
    CK_MECHANISM oaep = {CKM_RSA_PKCS_OAEP, &parameters, sizeof parameters};
    CK_RV result = session->calls->C_EncryptInit(session->handle, &oaep, key);
    if (result == CKR_OK) // Only this ends the operation.
        session->calls->C_Encrypt(session->handle, modulus, 1, sealed, &(CK_ULONG){sizeof sealed});
    session->calls->C_DestroyObject(session->handle, key);
    return result != CKR_ARGUMENTS_BAD && result != CKR_MECHANISM_PARAM_INVALID;
}

void km_p11_oaep_survey(km_p11_session *session, km_p11_oaep_support *out) {
    *out = (km_p11_oaep_support){0};
    km_signature_scheme taken = {0};
    for (uint32_t hash = 1; hash < KM_P11_HASH_LIMIT; hash++) {
        for (uint32_t mgf1 = 1; mgf1 < KM_P11_HASH_LIMIT; mgf1++) {
            const km_signature_scheme scheme = {.hash = km_hash_type_by_id(hash),
                                                .mgf1_hash = km_hash_type_by_id(mgf1)};
            out->hashes[hash][mgf1] = km_p11_oaep_try(session, oaep_parameters(&scheme, (km_span){0}));
            if (out->hashes[hash][mgf1])
                taken = scheme;
        }
    }
    out->labels = taken.hash && km_p11_oaep_try(session, oaep_parameters(&taken, km_span_of("label")));
}

km_status km_p11_oaep_check(const km_p11_oaep_support *support, const km_signature_scheme *scheme, km_span label) {
    if (!support->hashes[scheme->hash->id][mgf1_hash_of(scheme)->id])
        return km_fail(KM_UNSUPPORTED, "the token does not support OAEP with %s, and %s for MGF1", scheme->hash->name,
                       mgf1_hash_of(scheme)->name);
    if (label.len > 0 && !support->labels)
        return km_fail(KM_UNSUPPORTED, "the token does not support OAEP with a label");
    return KM_SUCCESS;
}

// A bad ciphertext has a block with the wrong hash of the label, or a block whose first byte is not zero, or is over
// the modulus. Manger's attack needs only to tell the first two apart.
enum { BAD_KINDS = 3 };

// A block starts with a zero byte, so its negative does not. RSA keeps the sign, so the ciphertext can be negated.
static KM_RESULT append_negated(const km_key_pair *pair, km_span ciphertext, km_buffer *out) {
    KM_OPENSSL(BIGNUM) modulus = NULL;
    KM_OPENSSL(BIGNUM) number = BN_bin2bn(ciphertext.data, (int)ciphertext.len, NULL);
    if (!number || !EVP_PKEY_get_bn_param(pair->pkey, OSSL_PKEY_PARAM_RSA_N, &modulus) ||
        !BN_sub(number, modulus, number) ||
        BN_bn2binpad(number, km_buffer_reserve(out, ciphertext.len), (int)ciphertext.len) < 0)
        return km_fail_openssl("make a test ciphertext");
    out->len += ciphertext.len;
    return KM_SUCCESS;
}

static KM_RESULT judge_refusal(km_p11_session *session, const km_p11_key *key, const km_signature_scheme *scheme,
                               const km_p11_decryption *request, km_buffer *out) {
    size_t len = key->type->key_bytes;
    km_span text = km_span_of("test");
    KM_AUTO(km_buffer) good = {0};
    KM_AUTO(km_buffer) bad = {0};
    KM_TRY(km_oaep_encrypt(key->pair, scheme, (km_span){0}, text, &good));
    KM_TRY(km_oaep_encrypt(key->pair, scheme, text, text, &bad));
    KM_TRY(append_negated(key->pair, km_buffer_span(&good), &bad));
    memset(km_buffer_reserve(&bad, len), 0xFF, len);
    bad.len += len;

    CK_RSA_PKCS_OAEP_PARAMS parameters = oaep_parameters(scheme, (km_span){0});
    CK_MECHANISM oaep = {CKM_RSA_PKCS_OAEP, &parameters, sizeof parameters};
    km_p11_samples samples = {.good = {key->handle, &oaep, km_buffer_span(&good)}, .bad_count = BAD_KINDS};
    for (size_t kind = 0; kind < BAD_KINDS; kind++)
        samples.bad[kind] = (km_p11_decryption){key->handle, &oaep, {bad.data + kind * len, len}};
    return km_p11_judge_refusal(session, &session->token->oaep_refusals, request, &samples, out);
}

km_status km_p11_oaep_decrypt(km_p11_session *session, const km_p11_key *key, const km_signature_scheme *scheme,
                              km_span label, km_span ciphertext, km_buffer *out) {
    CK_RSA_PKCS_OAEP_PARAMS parameters = oaep_parameters(scheme, label);
    CK_MECHANISM oaep = {CKM_RSA_PKCS_OAEP, &parameters, sizeof parameters};
    const km_p11_decryption request = {key->handle, &oaep, ciphertext};
    km_status status = km_p11_decrypt(session, &session->token->oaep_refusals, &request, out);
    // Even a code that plainly blames the ciphertext goes the long way, or the time taken would show which code it was.
    return status.code == KM_INVALID ? judge_refusal(session, key, scheme, &request, out) : status;
}
