// AES-GCM in a token, whoever chooses the nonce. A sealed message is the nonce, the ciphertext and a 16-byte tag, as in
// common/crypto/aead.h. These run inside km_p11_run.
#pragma once

#include "worker/drivers/pkcs11/objects.h"

// The only size of nonce that some tokens make. Keymill's ciphertexts have no room for it, but a root key's seals do.
enum { KM_P11_LONG_NONCE_BYTES = 16 };

// Finds out with a round trip how the token wants its nonces, and gives their size. KM_UNSUPPORTED if no way works.
// Until it has succeeded once, only one thread may use the token's AES.
KM_RESULT km_p11_gcm_probe(km_p11_session *session, size_t *nonce_bytes);

// Both append to `out`, and give KM_INVALID for more bytes than the token takes. The nonce of a seal has the size that
// the probe gives. A bad ciphertext gives km_decryption_failed().
KM_RESULT km_p11_gcm_seal(km_p11_session *session, CK_OBJECT_HANDLE key, km_span associated_data, km_span plaintext,
                          km_buffer *out);
KM_RESULT km_p11_gcm_open(km_p11_session *session, CK_OBJECT_HANDLE key, size_t nonce_bytes, km_span associated_data,
                          km_span sealed, km_buffer *out);
