// Policies and roles: messages that have a name within a namespace. Results live in the caller's arena. Functions that
// write need an open change.
#pragma once

#include "common/formats/protobuf.h"
#include "store/transaction.h"

enum { KM_MAX_DOCUMENTS = 1000 }; // Of each kind in a namespace.

typedef enum {
    KM_DOCUMENT_POLICY, // A Pb__Policy.
    KM_DOCUMENT_ROLE,   // A Pb__Role.
} km_document_kind;

// Makes or replaces it. The namespace must exist.
KM_RESULT km_store_put_document(km_store *store, km_document_kind kind, const char *namespace, const char *name,
                                const void *message);
// `out` is the address of a pointer. Both give KM_NOT_FOUND if there is none.
KM_RESULT km_store_read_document(km_store *store, km_document_kind kind, const char *namespace, const char *name,
                                 km_arena *arena, void *out);
KM_RESULT km_store_delete_document(km_store *store, km_document_kind kind, const char *namespace, const char *name);
// In order.
KM_RESULT km_store_list_document_names(km_store *store, km_document_kind kind, const char *namespace, km_arena *arena,
                                       const char ***names, size_t *count);

// km_store_put_document, which also keeps release 1.0.0 away from a role that it would misread.
KM_RESULT km_store_put_role(km_store *store, const char *namespace, const Pb__Role *role);
// By name.
KM_RESULT km_store_list_roles(km_store *store, const char *namespace, km_arena *arena, Pb__Role ***out, size_t *count);
// By name, from the first after that name.
KM_RESULT km_store_list_policies(km_store *store, const char *namespace, const char *after_name, size_t limit,
                                 km_arena *arena, Pb__Policy ***out, size_t *count);
