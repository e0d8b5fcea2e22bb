// Brings the schema up to date with the files of migrations/. A released file never changes; add the next number.
#include "store/connection.h"
#include "store/sql.h"
#include "store/transaction.h"

enum { MIGRATION_TIMEOUT_MS = 120 * 1000 };
#define MIGRATION_LOCK INT64_C(0x6B65796D696C6C) // "keymill"

static const char *const migrations[] = {
#include "migrations.inc"
};
static const int64_t latest_version = KM_COUNT(migrations);

static km_status read_version(km_store *store, int64_t *version) {
    KM_TRY(km_sql_number(store, "SELECT coalesce(max(version), 0) FROM schema_migrations", NULL, version));
    if (*version > latest_version)
        return km_fail(KM_PRECONDITION,
                       "the database has schema version %lld, which is newer than this program's %lld; upgrade Keymill",
                       (long long)*version, (long long)latest_version);
    *version = KM_MAX(*version, 0);
    return KM_SUCCESS;
}

static km_status apply_missing(km_store *store) {
    KM_AUTO(km_transaction) transaction = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_DURABLE, &transaction));
    // Whoever comes second waits here, and then finds nothing to do.
    KM_TRY(km_sql(store, "SELECT pg_advisory_xact_lock($1)", KM_VALUES(km_number_value(MIGRATION_LOCK)), NULL));
    KM_TRY(km_sql_script(
        store, "CREATE TABLE IF NOT EXISTS schema_migrations (version bigint PRIMARY KEY, apply_time bigint NOT NULL)",
        NULL));
    int64_t version = 0;
    KM_TRY(read_version(store, &version));
    for (; version < latest_version; version++) {
        KM_TRY(km_sql_script(store, migrations[version], NULL));
        KM_TRY(km_sql(store, "INSERT INTO schema_migrations VALUES ($1, " KM_SQL_NOW ")",
                      KM_VALUES(km_number_value(version + 1)), NULL));
    }
    return km_transaction_commit(&transaction);
}

// It takes no lock, and no right to create tables.
static km_status look_at_schema(km_store *store, int64_t *has_table, int64_t *version) {
    KM_TRY(km_sql_number(store, "SELECT count(to_regclass('schema_migrations'))", NULL, has_table));
    return *has_table ? read_version(store, version) : KM_SUCCESS;
}

km_status km_store_check_schema(km_store *store) {
    int64_t has_table = 0, version = 0;
    KM_TRY(look_at_schema(store, &has_table, &version));
    if (!has_table)
        return km_fail(KM_PRECONDITION, "the database holds no cluster yet; run 'kmsctl init'");
    if (version < latest_version)
        return km_fail(KM_PRECONDITION,
                       "the database has schema version %lld, which is older than this program's %lld; use the kmsctl "
                       "of the cluster's release, or back up with that and then upgrade with 'kmsctl init'",
                       (long long)version, (long long)latest_version);
    return KM_SUCCESS;
}

km_status km_store_migrate(km_store *store) {
    int64_t has_table = 0, version = 0;
    KM_TRY(look_at_schema(store, &has_table, &version));
    if (version == latest_version)
        return KM_SUCCESS;
    int usual_timeout_ms = store->timeout_ms;
    store->timeout_ms = KM_MAX(usual_timeout_ms, MIGRATION_TIMEOUT_MS);
    km_status status = apply_missing(store);
    store->timeout_ms = usual_timeout_ms;
    return status;
}
