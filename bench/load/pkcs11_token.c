#include "bench/load/pkcs11_token.h"

#include <openssl/sha.h>

#include "common/crypto/ecdsa_signature.h"

enum { MAX_SLOTS = 16, MAX_ID_BYTES = 256 };

#define CALL(calls, function, ...) check(#function, (calls)->function(__VA_ARGS__))

static KM_RESULT check(const char *function, CK_RV result) {
    if (result != CKR_OK)
        return km_fail(KM_INTERNAL, "the PKCS#11 module answered %s with the error 0x%lx", function, result);
    return KM_SUCCESS;
}

km_status km_pkcs11_open_session(const km_pkcs11_token *token, CK_SESSION_HANDLE *out) {
    return CALL(token->calls, C_OpenSession, token->slot, CKF_SERIAL_SESSION, NULL, NULL, out);
}

km_status km_pkcs11_token_open(CK_FUNCTION_LIST *calls, km_span pin, km_pkcs11_token *out) {
    KM_TRY(CALL(calls, C_Initialize, &(CK_C_INITIALIZE_ARGS){.flags = CKF_OS_LOCKING_OK}));
    out->calls = calls;

    CK_SLOT_ID slots[MAX_SLOTS];
    CK_ULONG count = MAX_SLOTS;
    KM_TRY(CALL(calls, C_GetSlotList, CK_TRUE, slots, &count));
    if (count == 0)
        return km_fail(KM_PRECONDITION, "the PKCS#11 module has no token");
    out->slot = slots[0];
    KM_TRY(km_pkcs11_open_session(out, &out->session));
    return CALL(calls, C_Login, out->session, CKU_USER, (uint8_t *)pin.data, pin.len);
}

void km_pkcs11_token_free(km_pkcs11_token *token) {
    if (token->calls)
        token->calls->C_Finalize(NULL);
    *token = (km_pkcs11_token){0};
}

static KM_RESULT find_one(const km_pkcs11_token *token, CK_ATTRIBUTE *template, size_t count, const char *name,
                          CK_OBJECT_HANDLE *out) {
    CK_OBJECT_HANDLE found[2];
    CK_ULONG found_count = 0;
    KM_TRY(CALL(token->calls, C_FindObjectsInit, token->session, template, count));
    KM_TRY(CALL(token->calls, C_FindObjects, token->session, found, KM_COUNT(found), &found_count));
    KM_TRY(CALL(token->calls, C_FindObjectsFinal, token->session));
    if (found_count != 1)
        return km_fail(KM_NOT_FOUND, "the token shows %s for '%.128s'", found_count ? "several keys" : "no key", name);
    *out = found[0];
    return KM_SUCCESS;
}

static KM_RESULT find_private_key(const km_pkcs11_token *token, CK_ATTRIBUTE wanted, const char *name,
                                  CK_OBJECT_HANDLE *out) {
    CK_OBJECT_CLASS class = CKO_PRIVATE_KEY;
    CK_ATTRIBUTE template[] = {{CKA_CLASS, &class, sizeof class}, wanted};
    return find_one(token, template, KM_COUNT(template), name, out);
}

km_status km_pkcs11_find_by_label(const km_pkcs11_token *token, const char *label, CK_OBJECT_HANDLE *out) {
    return find_private_key(token, (CK_ATTRIBUTE){CKA_LABEL, (char *)label, strlen(label)}, label, out);
}

static bool is_rsa(const km_key_type *type) {
    return type->takes & KM_TAKES_PADDING;
}

// Only a public key states its size. The private key has the same id.
km_status km_pkcs11_find_by_type(const km_pkcs11_token *token, const km_key_type *type, CK_OBJECT_HANDLE *out) {
    CK_OBJECT_CLASS class = CKO_PUBLIC_KEY;
    CK_KEY_TYPE kind = is_rsa(type) ? CKK_RSA : CKK_EC;
    CK_ULONG bits = type->bits;
    CK_ATTRIBUTE template[] = {
        {CKA_CLASS, &class, sizeof class}, {CKA_KEY_TYPE, &kind, sizeof kind}, {CKA_MODULUS_BITS, &bits, sizeof bits}};
    CK_OBJECT_HANDLE public_key = 0;
    KM_TRY(find_one(token, template, KM_COUNT(template) - (is_rsa(type) ? 0 : 1), type->name, &public_key));

    uint8_t id_bytes[MAX_ID_BYTES];
    CK_ATTRIBUTE id = {CKA_ID, id_bytes, sizeof id_bytes};
    KM_TRY(CALL(token->calls, C_GetAttributeValue, token->session, public_key, &id, 1));
    return find_private_key(token, id, type->name, out);
}

km_status km_pkcs11_sign(const km_pkcs11_token *token, CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key,
                         const km_key_type *type, km_span message, km_buffer *out) {
    // SoftHSM has no mechanism for ECDSA that hashes, so applications hash by themselves.
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!is_rsa(type)) {
        if (!SHA256(message.data, message.len, digest))
            return km_fail_openssl("hash a message");
        message = KM_SPAN(digest);
    }

    CK_MECHANISM mechanism = {.mechanism = is_rsa(type) ? CKM_SHA256_RSA_PKCS : CKM_ECDSA};
    CK_ULONG len = type->max_signature_bytes;
    KM_TRY(CALL(token->calls, C_SignInit, session, &mechanism, key));
    KM_TRY(
        CALL(token->calls, C_Sign, session, (uint8_t *)message.data, message.len, km_buffer_reserve(out, len), &len));
    out->len += KM_MIN(len, type->max_signature_bytes);
    return KM_SUCCESS;
}

km_status km_pkcs11_encode_signature(const km_key_type *type, km_span signature, km_buffer *out) {
    if (!is_rsa(type))
        return km_ecdsa_fixed_to_der(type, signature, out);
    km_buffer_append(out, signature);
    return KM_SUCCESS;
}
