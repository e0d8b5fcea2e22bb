// Opening a store, and borrowing and returning its connection.
#include "store/connection.h"

#include <stdlib.h>

#include "common/base/memory.h"

km_store *km_store_open_in_pool(km_connection_pool *pool, bool priority) {
    km_store *store = KM_NEW(km_store);
    *store = (km_store){.pool = pool, .priority = priority, .timeout_ms = KM_STATEMENT_TIMEOUT_MS};
    return store;
}

km_status km_store_open(const char *url, km_store **out) {
    km_connection_pool *pool = NULL;
    KM_TRY(km_connection_pool_open(url, NULL, 1, &pool));
    *out = km_store_open_in_pool(pool, false);
    (*out)->own_pool = pool;
    return KM_SUCCESS;
}

// Also keeps libpq from printing notices among our log lines. An idle connection has no store.
static void note_warning(void *store, const PGresult *notice) {
    const char *severity = PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED);
    if (store && severity && strcmp(severity, "WARNING") == 0)
        ((km_store *)store)->warned = true;
}

km_status km_connection_ensure(km_store *store) {
    if (store->connection)
        return KM_SUCCESS;
    KM_TRY(km_connection_pool_borrow(store->pool, store->priority, &store->connection, &store->pool_generation));
    PQsetNoticeReceiver(store->connection, note_warning, store);
    return KM_SUCCESS;
}

static void give_back(km_store *store, bool sound) {
    PQsetNoticeReceiver(store->connection, note_warning, NULL);
    km_connection_pool_return(store->pool, store->priority, store->connection, store->pool_generation, sound);
    store->connection = NULL;
}

void km_connection_release(km_store *store) {
    if (store->connection && PQtransactionStatus(store->connection) == PQTRANS_IDLE)
        give_back(store, true);
}

void km_connection_drop(km_store *store) {
    if (store->connection)
        give_back(store, false);
}

void km_store_free(km_store **store) {
    if (!*store)
        return;
    km_connection_drop(*store);
    km_connection_pool_free(&(*store)->own_pool);
    km_wipe(*store, sizeof **store);
    free(*store);
    *store = NULL;
}
