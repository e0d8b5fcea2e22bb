// The index from the names in KMIP bindings to their roles, in all namespaces. Its rows are not authenticated, so check
// what it gives against the role.
#pragma once

#include "common/formats/protobuf.h"
#include "store/transaction.h"

// In the whole cluster. Every login reads all the patterns, and only those of the other names that it has.
enum { KM_MAX_KMIP_NAMES = 10000, KM_MAX_KMIP_PATTERNS = 1000 };

typedef struct {
    const char *name, *namespace, *role;
    bool is_pattern;
} km_kmip_name;

// In the open change, makes the index follow a role that was just written. KM_EXISTS if another role has one of its
// names.
KM_RESULT km_store_index_kmip_names(km_store *store, const char *namespace, const Pb__Role *role);
// Every pattern, and the rows for these names, which spaces separate, and for this common name.
KM_RESULT km_store_find_kmip_names(km_store *store, const char *names, const char *common_name, km_arena *arena,
                                   km_kmip_name **out, size_t *count);
// Every URI, DNS name and pattern.
KM_RESULT km_store_list_kmip_certificate_names(km_store *store, km_arena *arena, km_kmip_name **out, size_t *count);
// Whether the index has exactly the binding's names for the role. NULL stands for no binding.
KM_RESULT km_store_kmip_names_agree(km_store *store, const char *namespace, const char *role,
                                    const Pb__KmipBinding *binding, bool *out);
