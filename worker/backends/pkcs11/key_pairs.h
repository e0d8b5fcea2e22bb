// RSA and EC keys in a token. These run inside km_p11_run.
#pragma once

#include "common/crypto/key_type.h"
#include "worker/drivers/pkcs11/objects.h"

KM_RESULT km_p11_pair_generate(km_p11_session *session, const km_key_type *type, km_span id, km_span label,
                               CK_OBJECT_HANDLE *private_key);
// Appends the SubjectPublicKeyInfo DER that goes with a private key of this id and label.
KM_RESULT km_p11_pair_public_key(km_p11_session *session, const km_key_type *type, CK_OBJECT_HANDLE private_key,
                                 km_span id, km_span label, km_buffer *out);
