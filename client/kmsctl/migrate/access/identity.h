// What Vault's identity store adds to a login: the policies of entities and groups, disabled entities, and MFA. Keymill
// has none of these. Their grants stay behind, but what they refuse must not be lost.
#pragma once

#include "client/kmsctl/migrate/access/source.h"

// Applies to the logins of one auth mount, or with a name to those of one alias.
typedef struct km_identity_limit {
    const char *mount_accessor;
    const char *alias; // For an AppRole it is the role's id. NULL for a group, which any login may join.
    km_name_list policies;
    bool disabled;
    struct km_identity_limit *next;
} km_identity_limit;

typedef struct {
    km_identity_limit *limits;
    km_name_list mfa_mounts; // Accessors and types of auth mounts.
    bool mfa_for_identities;
} km_identities;

KM_RESULT km_identities_read(km_access_source *source, km_identities *out);
// Adds the policies that a login to this member of sys/auth may gain. `alias` is NULL if it can have any. A failure
// says why the role must be left out.
KM_RESULT km_identities_limit(const km_identities *identities, const km_json *mount, const char *alias, km_arena *arena,
                              km_name_list *policies);
