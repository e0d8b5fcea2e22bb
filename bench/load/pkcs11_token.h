// The token of a PKCS#11 module, used as an application would use it.
#pragma once

#include <p11-kit/pkcs11.h>

#include "common/base/buffer.h"
#include "common/crypto/key_type.h"

// Start with {0}. A process can have only one for each module at a time.
typedef struct {
    CK_FUNCTION_LIST *calls; // NULL unless the module is initialized.
    CK_SLOT_ID slot;
    CK_SESSION_HANDLE session; // It keeps the login alive.
} km_pkcs11_token;

// Initializes the module, and logs in to its first token. Free *out in any case.
KM_RESULT km_pkcs11_token_open(CK_FUNCTION_LIST *calls, km_span pin, km_pkcs11_token *out);
void km_pkcs11_token_free(km_pkcs11_token *token);
KM_RESULT km_pkcs11_open_session(const km_pkcs11_token *token, CK_SESSION_HANDLE *out);

// Both find a private key, which must be the only one that fits.
KM_RESULT km_pkcs11_find_by_label(const km_pkcs11_token *token, const char *label, CK_OBJECT_HANDLE *out);
KM_RESULT km_pkcs11_find_by_type(const km_pkcs11_token *token, const km_key_type *type, CK_OBJECT_HANDLE *out);

// Signs a message with SHA-256, and with RSA's PKCS#1 v1.5 or with ECDSA. It appends to `out`.
KM_RESULT km_pkcs11_sign(const km_pkcs11_token *token, CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key,
                         const km_key_type *type, km_span message, km_buffer *out);
// Appends such a signature in the encoding that Keymill gives it by default.
KM_RESULT km_pkcs11_encode_signature(const km_key_type *type, km_span signature, km_buffer *out);
