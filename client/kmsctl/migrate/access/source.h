// What the parts that read Vault's policies and roles share.
#pragma once

#include "client/kmsctl/cli/name_list.h"
#include "client/kmsctl/formats/state_file.h"
#include "client/kmsctl/migrate/access/notes.h"
#include "client/vault/vault_client.h"
#include "common/net/tls/certificate.h"

typedef struct {
    km_vault *vault;
    const char *vault_namespace; // May be NULL.
    km_arena *arena;
    const char *name_prefix;           // Of policies, roles and issuers.
    km_name_list other_mounts;         // The Transit mounts that may move into the same namespace.
    const char *const *chosen_issuers; // Each is "AUTH_MOUNT=ISSUER". Ends with NULL.
    const km_certificates *client_ca;  // The coordinators'. May be NULL.
    km_state state;                    // The file.
    km_notes notes;
} km_access_source;

// A valid name in Keymill that no item of this kind in the file has yet, and that is as close to `name` as it can be.
const char *km_access_new_name(km_access_source *source, km_state_kind kind, const char *name);
// The name of a member of sys/mounts or sys/auth, without its final slash.
const char *km_access_mount_name(const km_json *mount, km_arena *arena);

// "" unless it is a string.
static inline const char *km_access_text(const km_json *value) {
    return km_json_is(value, KM_JSON_STRING) ? (const char *)value->text.data : "";
}

static inline const char *km_access_field(const km_json *object, const char *name) {
    return km_access_text(km_json_get(object, name));
}

// 0 unless it is a number.
int64_t km_access_number(const km_json *object, const char *name);
// False for a value that Vault shows when nothing was set: null, false, 0, "", [] or {}.
bool km_access_is_set(const km_json *value);
// Whether the list has this string.
bool km_access_lists(const km_json *list, const char *text);
