// The parameters of PSS and OAEP as a token takes them, and which of OAEP's it has.
#pragma once

#include "common/formats/protobuf.h"
#include "worker/backends/pkcs11/families.h"

enum { KM_P11_HASH_LIMIT = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA1 + 1 };

typedef struct {
    bool hashes[KM_P11_HASH_LIMIT][KM_P11_HASH_LIMIT]; // By the ids of the hash, and then of MGF1's.
    bool labels;
} km_p11_oaep_support;

CK_RSA_PKCS_PSS_PARAMS km_p11_pss_parameters(const km_signature_scheme *scheme);
// Those of a request without a mechanism.
CK_RSA_PKCS_OAEP_PARAMS km_p11_default_oaep(void);

// Whether a token that lists OAEP takes these parameters.
bool km_p11_oaep_try(km_p11_session *session, CK_RSA_PKCS_OAEP_PARAMS parameters);
// Tries every pair of hashes, and a label.
void km_p11_oaep_survey(km_p11_session *session, km_p11_oaep_support *out);
// KM_UNSUPPORTED, naming what the token lacks.
KM_RESULT km_p11_oaep_check(const km_p11_oaep_support *support, const km_signature_scheme *scheme, km_span label);

// Appends to `out`. A bad ciphertext gives km_decryption_failed().
KM_RESULT km_p11_oaep_decrypt(km_p11_session *session, const km_p11_key *key, const km_signature_scheme *scheme,
                              km_span label, km_span ciphertext, km_buffer *out);
