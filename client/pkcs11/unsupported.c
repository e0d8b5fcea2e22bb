// The functions that the module has only because the standard requires each of them to exist.
#include "client/pkcs11/state/call.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static KM_CK_RESULT refuse(CK_RV result) {
    KM_CK_BEGIN(call);
    return result;
}

#define UNSUPPORTED(function, ...)                 \
    CK_RV function(__VA_ARGS__) {                  \
        return refuse(CKR_FUNCTION_NOT_SUPPORTED); \
    }
// The session, an input, and room for an output.
#define IN_AND_OUT CK_SESSION_HANDLE session, CK_BYTE *in, CK_ULONG in_len, CK_BYTE *out, CK_ULONG *out_len

// Tokens and their PINs are managed with kmsctl.
UNSUPPORTED(C_InitToken, CK_SLOT_ID slot, CK_UTF8CHAR *pin, CK_ULONG pin_len, CK_UTF8CHAR *label)
UNSUPPORTED(C_InitPIN, CK_SESSION_HANDLE session, CK_UTF8CHAR *pin, CK_ULONG pin_len)
UNSUPPORTED(C_SetPIN, CK_SESSION_HANDLE session, CK_UTF8CHAR *old_pin, CK_ULONG old_len, CK_UTF8CHAR *pin,
            CK_ULONG pin_len)

UNSUPPORTED(C_GetOperationState, CK_SESSION_HANDLE session, CK_BYTE *state, CK_ULONG *state_len)
UNSUPPORTED(C_SetOperationState, CK_SESSION_HANDLE session, CK_BYTE *state, CK_ULONG state_len,
            CK_OBJECT_HANDLE encryption_key, CK_OBJECT_HANDLE authentication_key)

UNSUPPORTED(C_DigestKey, CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key)
UNSUPPORTED(C_SignRecoverInit, CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key)
UNSUPPORTED(C_SignRecover, IN_AND_OUT)
UNSUPPORTED(C_VerifyRecoverInit, CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key)
UNSUPPORTED(C_VerifyRecover, IN_AND_OUT)
UNSUPPORTED(C_DigestEncryptUpdate, IN_AND_OUT)
UNSUPPORTED(C_DecryptDigestUpdate, IN_AND_OUT)
UNSUPPORTED(C_SignEncryptUpdate, IN_AND_OUT)
UNSUPPORTED(C_DecryptVerifyUpdate, IN_AND_OUT)

UNSUPPORTED(C_WrapKey, CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE wrapping_key,
            CK_OBJECT_HANDLE key, CK_BYTE *wrapped, CK_ULONG *wrapped_len)
UNSUPPORTED(C_UnwrapKey, CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE unwrapping_key,
            CK_BYTE *wrapped, CK_ULONG wrapped_len, CK_ATTRIBUTE *attributes, CK_ULONG count, CK_OBJECT_HANDLE *key)

CK_RV C_GetFunctionStatus(CK_SESSION_HANDLE session) {
    return refuse(CKR_FUNCTION_NOT_PARALLEL);
}

CK_RV C_CancelFunction(CK_SESSION_HANDLE session) {
    return refuse(CKR_FUNCTION_NOT_PARALLEL);
}
