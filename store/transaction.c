#include "store/transaction.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "store/connection.h"
#include "store/current_keys.h"
#include "store/sql.h"

enum { PATIENT_TIMEOUT_MS = 3600 * 1000, SOLE_CHANGE_WAIT_MS = 30 * 1000, BEGIN_AGAIN_MS = 50 };

// Transactions that write share this advisory lock, and a sole change has it alone.
#define WRITERS_LOCK "7738725045768448372" // "keymwrit"

void km_store_be_patient(km_store *store) {
    store->timeout_ms = PATIENT_TIMEOUT_MS;
}

// A commit that waits for a standby keeps its backend after we have given up on it, until the standby is back. Sending
// more would fill the server. The server shows each role what its own backends wait for.
km_status km_store_check_commits(km_store *store) {
    if (!km_connection_pool_doubts_commits(store->pool))
        return KM_SUCCESS;
    int64_t waiting = 0;
    KM_TRY(km_sql_number(store,
                         "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
                         " AND query_start < statement_timestamp() - interval '3 seconds'",
                         NULL, &waiting));
    if (waiting > 0)
        return km_fail(KM_UNAVAILABLE, "the database takes no changes: an earlier commit still waits for its "
                                       "synchronous standby");
    km_connection_pool_doubt_commits(store->pool, false);
    return KM_SUCCESS;
}

// The last statement of a BEGIN. It gives true if the transaction may go on.
static const char *const admissions[] = {
    [KM_TRANSACTION_SNAPSHOT] = "SELECT true",
    [KM_TRANSACTION_DURABLE] = "SELECT pg_try_advisory_xact_lock_shared(" WRITERS_LOCK ")",
    [KM_TRANSACTION_CHANGE] = "SELECT pg_try_advisory_xact_lock_shared(" WRITERS_LOCK ")",
    [KM_TRANSACTION_SOLE_CHANGE] = "SELECT true FROM pg_advisory_xact_lock(" WRITERS_LOCK ")",
};

// A sole change also holds up nonce leases, and so encryption. If its process freezes, the server must end it before
// the transactions that wait for it give up.
static int idle_timeout_ms(const km_store *store, km_transaction_kind kind) {
    return kind == KM_TRANSACTION_SOLE_CHANGE ? SOLE_CHANGE_WAIT_MS / 3 : store->timeout_ms / 5 * 3;
}

// *admitted is false while a sole change is in the way.
static KM_RESULT send_begin(km_store *store, km_transaction_kind kind, bool *admitted) {
    char script[512];
    snprintf(script, sizeof script,
             "BEGIN ISOLATION LEVEL %s;"
             // The server ends the transaction of a process that froze, which would hold up everyone's changes.
             "SET LOCAL idle_in_transaction_session_timeout = %d;"
             "SET LOCAL lock_timeout = %d;"
             // km_transaction_commit needs to hear warnings.
             "SET LOCAL client_min_messages = warning;"
             // Only remote_apply is stronger.
             "SELECT set_config('synchronous_commit', 'on', true)"
             " WHERE current_setting('synchronous_commit') <> 'remote_apply';%s",
             kind == KM_TRANSACTION_SNAPSHOT ? "REPEATABLE READ READ ONLY" : "READ COMMITTED",
             idle_timeout_ms(store, kind), km_connection_lock_timeout_ms(store), admissions[kind]);
    KM_AUTO(km_rows) rows = {0};
    km_status status = km_sql_script(store, script, &rows);
    if (status.code != KM_OK)
        km_connection_drop(store);
    *admitted = status.code == KM_OK && km_span_is(km_rows_span(&rows, 0, 0), "t");
    return status;
}

// A revision is a time, not a count, so a database that lost its last changes never gives the same revision to others.
// Each leaves a row in the feed, by which km_store_poll knows that a reader's revision is part of this history.
// Setting checked_revision tells the database that the change goes on to check its keys.
static KM_RESULT advance_revision(km_transaction *transaction) {
#define NEXT_REVISION "greatest(revision + 1, " KM_SQL_NOW_US ")"
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(transaction->store,
                  "WITH advanced AS (UPDATE head SET revision = " NEXT_REVISION ", checked_revision = " NEXT_REVISION
                  "                  RETURNING revision)"
                  "INSERT INTO changes SELECT revision, 'revision', '', '' FROM advanced "
                  "RETURNING revision, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint",
                  NULL, &rows));
    if (rows.count != 1)
        return km_fail(KM_DATA_LOSS,
                       "the table 'head' has lost its row; keep this database, and restore a backup into an empty one");
    transaction->revision = km_rows_number(&rows, 0, 0);
    transaction->now_us = km_rows_number(&rows, 0, 1);
    transaction->now = transaction->now_us / KM_US_PER_SECOND;
    return KM_SUCCESS;
}

// Keys are replaced under the change's lock, so those that are current now stay so until the commit. Newer ones are
// fetched without the lock.
static KM_RESULT lock_change(km_transaction *transaction) {
    km_store *store = transaction->store;
    uint32_t newer = 0;
    KM_TRY(advance_revision(transaction));
    KM_TRY(km_store_compare_keys(store, &newer));
    if (!newer)
        return KM_SUCCESS;
    km_transaction_free(transaction);
    return km_store_fetch_keys(store, newer);
}

// It may succeed and leave no transaction open, and is then to be tried again.
static KM_RESULT try_to_begin(km_store *store, km_transaction_kind kind, km_transaction *transaction) {
    bool admitted = false;
    if (kind != KM_TRANSACTION_SNAPSHOT)
        KM_TRY(km_store_check_commits(store));
    KM_TRY(send_begin(store, kind, &admitted));
    transaction->store = store;
    store->transaction = transaction;

    if (!admitted) {
        km_transaction_free(transaction);
        struct timespec pause = km_timespec(BEGIN_AGAIN_MS * KM_US_PER_MS);
        nanosleep(&pause, NULL);
        return KM_SUCCESS;
    }
    bool is_change = kind == KM_TRANSACTION_CHANGE || kind == KM_TRANSACTION_SOLE_CHANGE;
    return is_change ? lock_change(transaction) : KM_SUCCESS;
}

km_status km_transaction_begin(km_store *store, km_transaction_kind kind, km_transaction *transaction) {
    *transaction = (km_transaction){0};
    if (store->transaction && kind == KM_TRANSACTION_SNAPSHOT)
        return KM_SUCCESS;
    if (store->transaction)
        km_panic("a transaction was begun inside another");

    int64_t deadline_us = km_now_us() + KM_MAX(store->timeout_ms, SOLE_CHANGE_WAIT_MS) * KM_US_PER_MS;
    while (km_now_us() < deadline_us) {
        KM_TRY(try_to_begin(store, kind, transaction));
        if (transaction->store)
            return KM_SUCCESS;
    }
    return km_fail(KM_UNAVAILABLE, "the database is held up by 'kmsctl cluster-keys rotate'; try again");
}

km_status km_transaction_begin_indexed_snapshot(km_store *store, km_transaction *snapshot) {
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, snapshot));
    // A planner that expects few rows would fetch all that match, and sort them. One that expects many would spend
    // longer on compiling the statement than on running it.
    return km_sql_script(
        store, "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off", NULL);
}

km_status km_transaction_commit(km_transaction *transaction) {
    km_store *store = transaction->store;
    if (!store)
        return KM_SUCCESS;
    KM_AUTO(km_rows) rows = {0};
    km_status status = km_sql_script(store, "COMMIT", &rows);
    store->transaction = NULL;
    transaction->store = NULL;

    if (status.code == KM_UNAVAILABLE)
        return km_fail(KM_UNAVAILABLE, "the change may or may not have been made: %s", status.message);
    KM_TRY(status);
    // The COMMIT of a failed transaction gives no error. Only its command tag shows that it was rolled back.
    if (strcmp(PQcmdStatus(rows.result), "COMMIT") != 0)
        return km_fail(KM_ABORTED, "the database rolled the change back; try again");
    // If someone cancels the wait for the standby, the COMMIT succeeds too, with only a warning.
    if (store->warned)
        return km_fail(KM_UNAVAILABLE, "the change may not have reached the database's synchronous standby; try again");
    return KM_SUCCESS;
}

void km_transaction_free(km_transaction *transaction) {
    km_store *store = transaction->store;
    if (!store)
        return;
    if (km_sql_script(store, "ROLLBACK", NULL).code != KM_OK)
        km_connection_drop(store);
    store->transaction = NULL;
    transaction->store = NULL;
}

const km_transaction *km_store_open_change(const km_store *store) {
    if (!store->transaction || store->transaction->revision == 0)
        km_panic("a row was written outside a change");
    return store->transaction;
}
