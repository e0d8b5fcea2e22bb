// The pieces that the families' Vault hooks are built from. All that have an `out` buffer append to it.
#pragma once

#include <openssl/param_build.h>

#include "common/crypto/key_family.h"

// The three Vault hooks for a key that Vault writes as its bytes in base64.
KM_RESULT km_vault_read_bytes_backup(const km_key_type *type, const km_json *entry, km_buffer *out);
KM_RESULT km_vault_read_bytes(const km_key_type *type, km_span text, km_buffer *out);
KM_RESULT km_vault_write_bytes(const km_key_type *type, km_span material, km_buffer *out);

// The same for a pair that Vault writes as its seed and then its public key, in base64.
KM_RESULT km_vault_read_raw_pair_backup(const km_key_type *type, const km_json *entry, km_buffer *out);
KM_RESULT km_vault_read_raw_pair(const km_key_type *type, km_span text, km_buffer *out);
KM_RESULT km_vault_write_raw_pair(const km_key_type *type, km_span material, km_buffer *out);

// The export hooks for a pair that Vault writes as PEM, in its algorithm's own format: PKCS#1 or SEC1.
KM_RESULT km_vault_read_pem(const km_key_type *type, km_span text, km_buffer *out);
KM_RESULT km_vault_write_pem(const km_key_type *type, km_span material, km_buffer *out);

// The read_vault_public_key hooks for an entry whose "public_key" is PEM, or the bare key in base64.
KM_RESULT km_vault_read_public_pem(const km_key_type *type, const km_json *entry, km_buffer *out);
KM_RESULT km_vault_read_raw_public_key(const km_key_type *type, const km_json *entry, km_buffer *out);

// Collects the parameters of a pair whose entry in a backup is a set of big numbers.
typedef struct {
    OSSL_PARAM_BLD *builder; // It borrows what it is given, until km_vault_read_numbers returns.
    BN_CTX *numbers;         // Owns and wipes the numbers.
    km_buffer bytes;         // Room for a parameter that is not a number.
} km_vault_numbers;

// Returns false if the entry lacks a parameter, or has a bad one.
typedef bool km_vault_collect(const km_key_type *type, const km_json *entry, km_vault_numbers *numbers);
KM_RESULT km_vault_read_numbers(const km_key_type *type, const km_json *entry, km_vault_collect *collect,
                                km_buffer *out);
// The same for a public key.
KM_RESULT km_vault_read_public_numbers(const km_key_type *type, const km_json *entry, km_vault_collect *collect,
                                       km_buffer *out);
// Vault writes big numbers as bare JSON integers. NULL unless the value is a positive one.
BIGNUM *km_vault_number(km_vault_numbers *numbers, const km_json *value);
// False if `number` is NULL.
bool km_vault_push_number(km_vault_numbers *numbers, const char *parameter, const BIGNUM *number);
