// What housekeeping reads and writes. A claim keeps other coordinators off a piece of work for a while, and spaces out
// the attempts at one that fails. It only saves effort: whoever acts checks again, inside the change.
#pragma once

#include "store/transaction.h"

typedef struct {
    const char *key_id; // A key that is due to rotate, be promoted or be destroyed. NULL if there is none.
    bool card_removals; // Whether km_store_claim_card_removal has something to give.
    int64_t now;        // By the database's clock.
} km_due_work;

// One cheap statement when nothing is due. The key is claimed until its row is next written.
KM_RESULT km_store_claim_due_work(km_store *store, km_arena *arena, km_due_work *out);

// Notes, in the open change, that a destroyed version is still to be removed from its HSMs.
KM_RESULT km_store_queue_card_removal(km_store *store, const Pb__WrappedVersion *version);
// *out is NULL if there is none.
KM_RESULT km_store_claim_card_removal(km_store *store, km_arena *arena, Pb__WrappedVersion **out);
KM_RESULT km_store_finish_card_removal(km_store *store, const Pb__WrappedVersion *version);

// Deletes a bounded number of old changes, replies, expired tokens, views, and drains of workers that are gone. *more
// says that there may be others.
KM_RESULT km_store_prune(km_store *store, bool *more);

// Up to `limit` keys that still encrypt, as "namespace/name", whose count of encryptions has passed KM_NONCE_ROTATION
// and that may not rotate, or whose announced version is over an hour away.
KM_RESULT km_store_list_keys_low_on_nonces(km_store *store, size_t limit, km_arena *arena, const char ***names,
                                           size_t *count);
