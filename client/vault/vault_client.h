// Blocking calls to a Vault server.
#pragma once

#include "common/formats/json.h"

typedef struct km_vault km_vault;

typedef struct {
    const char *address; // https://, or http:// on loopback.
    km_span token;
    const char *namespace_name, *ca_file, *cert_file, *key_file; // Each may be NULL.
    const char *mount;
} km_vault_config;

KM_RESULT km_vault_open(const km_vault_config *config, km_vault **out);
void km_vault_free(km_vault **vault);

// Both take a path under the mount, and give the reply's "data". Vault's 404 is KM_NOT_FOUND, its 403 KM_DENIED, and
// a server that does not answer KM_UNAVAILABLE.
KM_RESULT km_vault_get(km_vault *vault, const char *path, km_arena *arena, const km_json **data);
KM_RESULT km_vault_post(km_vault *vault, const char *path, km_span body, km_arena *arena, const km_json **data);
// These take a path under /v1, which they escape. A listing's "data" has "keys", or is NULL if there are none.
KM_RESULT km_vault_read(km_vault *vault, const char *path, km_arena *arena, const km_json **data);
KM_RESULT km_vault_list(km_vault *vault, const char *path, km_arena *arena, const km_json **data);
// Without slashes at its ends.
const char *km_vault_mount(const km_vault *vault);
// Whether the server is in fact Keymill's own Transit front.
bool km_vault_is_keymill(km_vault *vault);
