// The key in what Vault's export route answers: as JSON, or as `vault read` prints it.
#pragma once

#include "common/base/arena.h"

typedef struct {
    km_span value;   // PEM or base64.
    km_span version; // Its number in Vault.
    km_span type;    // Empty if the text does not say. It is that of Vault's key, also where its HMAC key was exported.
} km_vault_export;

// The result lives in the arena. KM_NOT_FOUND if the bytes are no such answer; other failures are those of
// km_key_file_parse.
KM_RESULT km_vault_export_parse(km_span bytes, km_arena *arena, km_vault_export *out);
