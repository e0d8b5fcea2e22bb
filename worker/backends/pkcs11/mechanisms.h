// What a token can do, and Keymill's signatures and RSA decryption in its terms. These run inside km_p11_run.
#pragma once

#include "worker/backends/backend.h"
#include "worker/drivers/pkcs11/objects.h"

// The KM_CAN_ bits for one type, from the mechanisms and key sizes that the token lists.
unsigned km_p11_abilities(km_p11_session *session, const km_key_type *type);

// As a backend's hooks of the same names. Both append to `out`.
KM_RESULT km_p11_sign(km_p11_session *session, CK_OBJECT_HANDLE key, const km_key_type *type,
                      const km_signature_scheme *scheme, km_span digest, km_buffer *out);
KM_RESULT km_p11_rsa_decrypt(km_p11_session *session, CK_OBJECT_HANDLE key, km_span ciphertext, km_buffer *out);
