// The pieces that the families' write_jwk hooks are built from. Bytes and numbers are in base64url (RFC 7518).
#pragma once

#include "common/crypto/key_family.h"

// Writes "use", and "alg" if the type has just one.
void km_jwk_put_purpose(km_buffer *json, const km_key_type *type);
// Writes the bare key of a SubjectPublicKeyInfo, for a type with a raw_public_key_bytes.
KM_RESULT km_jwk_put_raw_key(km_buffer *json, const char *name, const km_key_type *type, km_span der);
// Writes one of the key's parameters. A width of 0 takes as few bytes as the number needs.
KM_RESULT km_jwk_put_number(km_buffer *json, const char *name, const EVP_PKEY *key, const char *parameter,
                            size_t width);

// The write_jwk hook for the curves of RFC 8037.
KM_RESULT km_jwk_write_octet_key_pair(const km_key_type *type, km_span der, km_buffer *json);
