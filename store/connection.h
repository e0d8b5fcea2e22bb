// The inside of a km_store. It holds a connection only during a statement or a transaction. It closes a connection
// whose state it cannot be sure of, such as after a timeout.
#pragma once

#include "store/connection_pool.h"

struct km_store {
    km_connection_pool *pool;
    km_connection_pool *own_pool; // The same, if the store was opened by URL; else NULL.
    bool priority;
    PGconn *connection;
    unsigned pool_generation; // When the connection was borrowed.
    int timeout_ms;           // For each statement.
    bool warned;              // The server sent a warning during the last statement.
    struct km_transaction *transaction;
    km_store_keys keys;
    bool has_keys;
    uint32_t expected_generation;
    km_key_source *key_source; // May be NULL.
    void *key_source_context;
};

enum { KM_STATEMENT_TIMEOUT_MS = 5000 };

// The server gives up on a lock before we give up on the server. A backend that still waits would outlive its client.
static inline int km_connection_lock_timeout_ms(const km_store *store) {
    return store->timeout_ms / 5 * 4;
}

// Borrows a connection, unless the store has one.
KM_RESULT km_connection_ensure(km_store *store);
// Returns it to the pool, unless a transaction is open on it.
void km_connection_release(km_store *store);
// Returns it to be closed, along with the pool's idle ones.
void km_connection_drop(km_store *store);
