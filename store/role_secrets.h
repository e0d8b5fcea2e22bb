// The secrets of AppRoles, which are stored only as km_token_hash gives them. Deleting a role deletes its secrets.
// Results live in the caller's arena. Functions that write need an open change.
#pragma once

#include "store/tokens.h"

enum { KM_MAX_ROLE_SECRETS = 10000 }; // Of one role, that have not expired.

typedef struct {
    km_span hash;
    const char *accessor;
    Pb__RoleSecret *secret; // In a list, NULL if the row fails authentication.
} km_stored_role_secret;

bool km_role_secret_has_expired(const Pb__RoleSecret *secret, int64_t now);

// KM_PRECONDITION if the role has all the secrets that it may.
KM_RESULT km_store_check_role_secret_room(km_store *store, const char *namespace, const char *role);
// Makes or replaces it.
KM_RESULT km_store_put_role_secret(km_store *store, const char *namespace, km_span hash, const Pb__RoleSecret *secret);
// KM_NOT_FOUND if the namespace has none with that hash. It may have expired.
KM_RESULT km_store_find_role_secret(km_store *store, const char *namespace, km_span hash, km_arena *arena,
                                    Pb__RoleSecret **out);
// Deletes a secret whose last use is spent. Unlike a revoked one, it can be found for a day by the next function.
KM_RESULT km_store_use_up_role_secret(km_store *store, const char *namespace, km_span hash,
                                      const Pb__RoleSecret *secret);
KM_RESULT km_store_find_used_up_role_secret(km_store *store, const char *namespace, km_span hash, km_arena *arena,
                                            Pb__RoleSecret **out);
// Those that have not expired, by accessor.
KM_RESULT km_store_list_role_secrets(km_store *store, const char *namespace, const char *role, km_arena *arena,
                                     km_stored_role_secret **out, size_t *count);
// KM_NOT_FOUND if the role has none with that accessor.
KM_RESULT km_store_delete_role_secret(km_store *store, const char *namespace, const char *role, const char *accessor);
KM_RESULT km_store_delete_role_secrets(km_store *store, const char *namespace, const char *role, size_t *count);
// Those of every role in every namespace.
KM_RESULT km_store_delete_all_role_secrets(km_store *store, size_t *count);
