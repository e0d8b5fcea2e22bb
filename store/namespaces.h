// Namespaces. Functions that write need an open change.
#pragma once

#include "store/transaction.h"

enum { KM_MAX_NAMESPACES = 10000 };
// What Vault calls its top namespace. Transit takes the name so, unless a namespace really has it.
#define KM_VAULT_ROOT_NAMESPACE "root"

// KM_EXISTS if the name is taken; the change can go on after that.
KM_RESULT km_store_create_namespace(km_store *store, const Pb__Namespace *namespace);
// KM_NOT_FOUND if there is none. `create_time` may be NULL.
KM_RESULT km_store_find_namespace(km_store *store, const char *name, int64_t *create_time);
// In name order.
KM_RESULT km_store_list_namespaces(km_store *store, km_arena *arena, Pb__Namespace ***out, size_t *count);
// With its policies, roles, tokens and tombstones. KM_PRECONDITION while it has any other key.
KM_RESULT km_store_delete_namespace(km_store *store, const char *name);
