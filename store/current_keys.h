// Keeps a store's keys the ones that the database is under, which `kmsctl cluster-keys rotate` may replace at any time.
#pragma once

#include "common/formats/protobuf.h"
#include "store/store.h"

// KM_UNAVAILABLE until km_store_set_keys. It fetches the keys that km_store_expect_keys announced.
KM_RESULT km_store_need_keys(km_store *store);

// Compares the store's keys with the database's, as the open transaction sees them. *newer is the database's
// generation if that is a later one, and otherwise 0. KM_UNAVAILABLE if they are older, or from another history.
KM_RESULT km_store_compare_keys(km_store *store, uint32_t *newer);
// The same comparison, with a row-MAC key that was read from the database.
KM_RESULT km_keys_compare(const km_store_keys *held, const Pb__WrappedVersion *row_mac_key, uint32_t *newer);
// Waits for the store's source to give the keys of that generation, or of a later one.
KM_RESULT km_store_fetch_keys(km_store *store, uint32_t generation);
// Both steps. Afterwards the store has the keys that the database had a moment ago.
KM_RESULT km_store_follow_keys(km_store *store);
