// Generating RSA and EC pairs in a token, and reading their public halves. These are hooks of km_p11_family.
#pragma once

#include "worker/backends/pkcs11/families.h"

KM_RESULT km_p11_rsa_generate(km_p11_session *session, km_p11_key *key);
KM_RESULT km_p11_rsa_public_key(km_p11_session *session, const km_p11_key *key, km_buffer *out);
KM_RESULT km_p11_ec_generate(km_p11_session *session, km_p11_key *key);
KM_RESULT km_p11_ec_public_key(km_p11_session *session, const km_p11_key *key, km_buffer *out);
