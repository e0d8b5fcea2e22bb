// The inside of a km_store: one libpq connection, made when needed and dropped at the first doubt.
#pragma once

#include <libpq-fe.h>

#include "store/store.h"

struct km_store {
    km_secret url, password;
    PGconn *connection;
    // The last failure to connect stands for a moment, so that a queue of calls does not wait out a timeout each.
    km_status connect_failure;
    int64_t connect_after_us;
    int timeout_ms; // For each statement.
    bool warned;    // The server sent a warning during the last statement.
    struct km_transaction *transaction;
    km_store_keys keys;
    bool has_keys;
};

enum { KM_STATEMENT_TIMEOUT_MS = 5000 };

// Connects, unless it is connected.
KM_RESULT km_connection_ensure(km_store *store);
void km_connection_drop(km_store *store);
// A failure with libpq's or the server's words, on one line and without the password.
KM_RESULT km_connection_fail(const km_store *store, km_code code, const char *what, const char *reason);
// KM_UNAVAILABLE until km_store_set_keys.
KM_RESULT km_connection_need_keys(const km_store *store);
