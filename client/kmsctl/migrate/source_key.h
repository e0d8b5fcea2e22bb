// A key in Vault: whether it can move, and taking it out as an ImportKey request.
#pragma once

#include "client/vault/vault_client.h"
#include "common/vault/vault_key.h"

typedef struct {
    km_vault *vault;
    km_arena *arena; // Holds all that concerns this key.
    const char *name, *keymill_name;
    const km_json *description; // As keys/NAME shows it.
    const km_key_type *type;
    uint32_t latest_version, min_decryption_version, min_encryption_version, min_available_version;
    uint32_t rotation_period_seconds;
    bool derived, convergent;
    bool has_backup; // Otherwise it leaves through export/, which hides the versions that no longer decrypt.
} km_source_key;

// Reads no material. KM_UNSUPPORTED if Keymill cannot hold such a key.
KM_RESULT km_source_key_read(km_vault *vault, const char *name, const char *keymill_name, km_arena *arena,
                             km_source_key *out);
// Fails, with the remedy, if Vault would not let it out.
KM_RESULT km_source_key_check_exportable(const km_source_key *key);
// The oldest version that km_source_key_take would give.
uint32_t km_source_key_first_version(const km_source_key *key);
// The material leaves this process only wrapped to the import key.
KM_RESULT km_source_key_take(const km_source_key *key, EVP_PKEY *import_key, Pb__ImportKeyRequest **out);
