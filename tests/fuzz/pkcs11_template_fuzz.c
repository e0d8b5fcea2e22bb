// An application's template, given to each function of the PKCS#11 module that takes one. There is no login, so nothing
// is sent anywhere, and the objects that get made are public keys and certificates of the session.
//
// The input is a series of attributes: two bytes of type, two of length, and the value.
#include <stdlib.h>

#include "client/pkcs11/state/cryptoki.h"
#include "common/base/memory.h"

enum { MAX_ATTRIBUTES = 24, HEADER_BYTES = 4 };

// Each value gets an allocation of its own, so that a read past its end is noticed.
static CK_ULONG read_template(km_span input, CK_ATTRIBUTE *out) {
    CK_ULONG count = 0;
    while (count < MAX_ATTRIBUTES && input.len >= HEADER_BYTES) {
        size_t len = KM_MIN((size_t)input.data[2] << 8 | input.data[3], input.len - HEADER_BYTES);
        out[count++] = (CK_ATTRIBUTE){.type = (CK_ULONG)input.data[0] << 8 | input.data[1],
                                      .pValue = len ? memcpy(km_alloc(1, len), input.data + HEADER_BYTES, len) : NULL,
                                      .ulValueLen = len};
        input = km_span_from(input, HEADER_BYTES + len);
    }
    return count;
}

static void verify_zeros(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key) {
    static const CK_MECHANISM_TYPE types[] = {CKM_SHA256_RSA_PKCS, CKM_ECDSA, CKM_EDDSA};
    CK_BYTE zeros[256] = {0};
    for (size_t i = 0; i < KM_COUNT(types); i++) {
        CK_MECHANISM mechanism = {.mechanism = types[i]};
        // Ed25519 has keys of small order, for which zeros can be a signature.
        if (C_VerifyInit(session, &mechanism, key) == CKR_OK &&
            C_Verify(session, zeros, 32, zeros, i == 0 ? sizeof zeros : 64) == CKR_OK && types[i] != CKM_EDDSA)
            abort();
    }
}

static void use_template(CK_SESSION_HANDLE session, CK_ATTRIBUTE *template, CK_ULONG count) {
    CK_OBJECT_HANDLE object = 0, other = 0;
    CK_MECHANISM generation = {.mechanism = CKM_EC_KEY_PAIR_GEN};
    if (C_GenerateKeyPair(session, &generation, template, count, template, count / 2, &object, &other) == CKR_OK)
        abort();
    if (C_CreateObject(session, template, count, &object) != CKR_OK)
        return;

    verify_zeros(session, object);
    C_CopyObject(session, object, template, count, &other);
    C_SetAttributeValue(session, object, template, count);
    if (C_FindObjectsInit(session, template, count) != CKR_OK)
        abort();
    C_GetAttributeValue(session, object, template, count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    clearenv();
    setenv("KEYMILL_PKCS11_CONFIG", "/dev/null", 1);
    setenv("KEYMILL_ADDR", "ipc:///dev/null", 1);
    CK_SESSION_HANDLE session = 0;
    if (C_Initialize(NULL) != CKR_OK ||
        C_OpenSession(KM_CK_SLOT, CKF_SERIAL_SESSION | CKF_RW_SESSION, NULL, NULL, &session) != CKR_OK)
        abort();

    CK_ATTRIBUTE template[MAX_ATTRIBUTES];
    CK_ULONG count = read_template((km_span){data, size}, template);
    use_template(session, template, count);
    for (CK_ULONG i = 0; i < count; i++)
        free(template[i].pValue);
    if (C_Finalize(NULL) != CKR_OK)
        abort();
    return 0;
}
