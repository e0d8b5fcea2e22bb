// Decrypting in a token, and telling a bad ciphertext from a token that is busy or broken.
//
// The result code alone does not tell. For a bad ciphertext SoftHSM answers CKR_GENERAL_ERROR and a YubiHSM
// CKR_DEVICE_ERROR, while a busy CloudHSM answers CKR_FUNCTION_FAILED, which other tokens use for a bad ciphertext. So
// after a refusal the token is tested with ciphertexts whose answers are known. These run inside km_p11_run.
#pragma once

#include "common/base/buffer.h"
#include "worker/drivers/pkcs11/token.h"

enum { KM_P11_MAX_BAD_SAMPLES = 3 };

typedef struct {
    CK_OBJECT_HANDLE key;
    CK_MECHANISM *mechanism;
    km_span ciphertext;
} km_p11_decryption;

typedef struct {
    km_p11_decryption good;
    // One for each way in which a ciphertext can be bad, since a token may answer each with another code.
    km_p11_decryption bad[KM_P11_MAX_BAD_SAMPLES];
    size_t bad_count;
} km_p11_samples;

// Appends the plaintext. KM_INVALID is a refusal whose cause is still open: pass the same request on to
// km_p11_judge_refusal. `known` is the token's record for this mechanism.
KM_RESULT km_p11_decrypt(km_p11_session *session, km_p11_refusals *known, const km_p11_decryption *request,
                         km_buffer *out);
// Tries the request again, between the samples. It appends the plaintext if that works, gives km_decryption_failed() if
// the ciphertext is to blame, and otherwise the token's failure. Neither the answer nor the number of calls to the
// token depends on how the ciphertext is bad, which would be a padding oracle.
KM_RESULT km_p11_judge_refusal(km_p11_session *session, km_p11_refusals *known, const km_p11_decryption *request,
                               const km_p11_samples *samples, km_buffer *out);
// Notes that the token has failed a call that was sound.
void km_p11_doubt_refusals(km_p11_refusals *known);
