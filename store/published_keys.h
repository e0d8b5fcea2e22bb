// The list of published keys, which lets a coordinator refuse any other name without a query. It only says where to
// look: a key is published if its own, authenticated, record says so. So the rows have no MAC and no place in a backup.
#pragma once

#include "store/transaction.h"

enum { KM_MAX_PUBLISHED_KEYS = 10000 }; // In the cluster.

// In the open change. km_store_put_key calls this for every key that is published.
KM_RESULT km_store_add_published_key(km_store *store, const char *key_id);
KM_RESULT km_store_remove_published_key(km_store *store, const char *key_id);
// KM_PRECONDITION if no more keys may be published.
KM_RESULT km_store_check_room_to_publish(km_store *store);
// Each is "NAMESPACE/NAME", in the order of strcmp. Deleted keys are left out.
KM_RESULT km_store_list_published_keys(km_store *store, km_arena *arena, const char ***names, size_t *count);
