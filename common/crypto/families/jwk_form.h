// The pieces that the families' write_jwk hooks are built from. Each appends one member, in base64url (RFC 7518).
#pragma once

#include "common/crypto/key_family.h"

void km_jwk_put_bytes(km_buffer *json, const char *name, km_span bytes);
// Writes one of the key's parameters. A width of 0 takes as few bytes as the number needs.
KM_RESULT km_jwk_put_number(km_buffer *json, const char *name, const EVP_PKEY *key, const char *parameter,
                            size_t width);
