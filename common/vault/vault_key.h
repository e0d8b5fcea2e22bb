// A key of Vault's Transit engine, on its way to becoming an ImportKey request.
#pragma once

#include <openssl/evp.h>

#include "common/crypto/import_wrap.h"
#include "common/crypto/key_type.h"
#include "common/formats/json.h"
#include "common/formats/protobuf.h"

typedef struct {
    const km_key_type *type;
    Pb__ImportKeyRequest *request; // Whole once every version has been wrapped.
    const km_json **entries;       // Each version's entry in a backup.
    uint8_t *one_time_key;         // All of the material is wrapped under it.
} km_vault_key;

// Reads what Vault's backup/ gives. All lives in the arena. A key that Keymill cannot hold is KM_UNSUPPORTED.
KM_RESULT km_vault_key_from_backup(km_span base64, km_arena *arena, km_vault_key *out);
// Draws the one-time key, and gives the request its shared wrapping key. It comes before the two functions below.
KM_RESULT km_vault_key_start_wrapping(km_vault_key *key, EVP_PKEY *import_key, km_arena *arena);
// Wraps the material of request->versions[index], out of its entry in the backup.
KM_RESULT km_vault_key_wrap_version(const km_vault_key *key, size_t index, km_arena *arena);
// Gives a version that has no private key its public key, out of its entry in a backup or in Vault's description.
KM_RESULT km_vault_key_take_public(const km_key_type *type, const km_json *entry, km_arena *arena,
                                   Pb__ImportedVersion *version);
// Refuses the convergent schemes before Vault's third. `scheme` is a key's or a version's number for it.
KM_RESULT km_vault_check_convergent_scheme(const km_json *scheme);
// Wraps material and an HMAC key in base64 into a version. Either may be empty.
KM_RESULT km_vault_key_wrap(const km_vault_key *key, km_span material, km_span hmac_key_base64, km_arena *arena,
                            Pb__ImportedVersion *version);
