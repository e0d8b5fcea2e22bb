// Transactions that end with their scope:
//
//     KM_AUTO(km_transaction) transaction = {0};
//     KM_TRY(km_transaction_begin(store, KM_TRANSACTION_CHANGE, &transaction));
//     ...
//     return km_transaction_commit(&transaction);
#pragma once

#include "store/lookup.h"

typedef enum {
    // Reads from one snapshot, and needs no commit. Inside another transaction it joins that one.
    KM_TRANSACTION_SNAPSHOT,
    // Writes what no cache holds.
    KM_TRANSACTION_DURABLE,
    // Also locks and advances the revision. So changes run one at a time, and what one has read stays true.
    // It begins only once the store has the cluster's current keys.
    KM_TRANSACTION_CHANGE,
    // A long change, during which no other transaction writes. The others wait for it without holding a connection,
    // and for longer than they would wait for a lock.
    KM_TRANSACTION_SOLE_CHANGE,
} km_transaction_kind;

typedef struct km_transaction {
    km_store *store; // NULL once it has ended, or if it joined another.
    // The rest is set for a change only.
    int64_t revision;
    int64_t now_us, now; // By the database's clock; `now` in seconds.
} km_transaction;

KM_RESULT km_transaction_begin(km_store *store, km_transaction_kind kind, km_transaction *transaction);
// A snapshot whose statements walk their indexes, whatever the planner's statistics say or lack.
KM_RESULT km_transaction_begin_indexed_snapshot(km_store *store, km_transaction *snapshot);
// Success means that the commit is on disk, and on the synchronous standbys. After KM_UNAVAILABLE that is unknown.
KM_RESULT km_transaction_commit(km_transaction *transaction);
// Rolls back what was not committed.
void km_transaction_free(km_transaction *transaction);

// KM_UNAVAILABLE while an earlier commit is known to be stuck; no transaction that writes begins then. It asks the
// database only after a statement was late.
KM_RESULT km_store_check_commits(km_store *store);
// For offline commands: lets statements, and the pauses between them in a transaction, take up to an hour.
void km_store_be_patient(km_store *store);
// The change that is open on this store. Having none is a bug, and panics.
const km_transaction *km_store_open_change(const km_store *store) __attribute__((returns_nonnull));
// Tells every coordinator's caches, when the open change commits. The functions that write rows call it themselves.
KM_RESULT km_store_note_change(km_store *store, km_change_kind kind, const char *namespace, const char *name);
