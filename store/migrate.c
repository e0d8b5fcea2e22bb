// Brings the schema up to date with the files of migrations/. A released file never changes; add the next number.
// Migrations only add, so an older program can serve on a newer schema until km_store_require_schema ends that.
#include "store/connection.h"
#include "store/sql.h"
#include "store/transaction.h"

enum { MIGRATION_TIMEOUT_MS = 120 * 1000 };
#define MIGRATION_LOCK INT64_C(0x6B65796D696C6C) // "keymill"

static const char *const migrations[] = {
#include "migrations.inc"
};
static const int64_t latest_version = KM_COUNT(migrations);

typedef struct {
    bool exists;
    int64_t applied;  // The last migration that was applied.
    int64_t required; // The last one that a program must know.
} schema_state;

// The version is 0 if the table is not there.
static KM_RESULT read_last_version(km_store *store, const char *table, const char *statement, bool *exists,
                                   int64_t *version) {
    int64_t tables = 0;
    KM_TRY(km_sql_number(store, "SELECT count(to_regclass($1))", KM_VALUES(km_text_value(table)), &tables));
    *exists = tables > 0;
    *version = 0;
    return *exists ? km_sql_number(store, statement, NULL, version) : KM_SUCCESS;
}
#define LAST_VERSION_IN(table) table, "SELECT coalesce(max(version), 0) FROM " table

// It takes no lock, and no right to create tables.
static KM_RESULT read_schema(km_store *store, schema_state *out) {
    bool has_additions = false;
    int64_t last_addition = 0;
    KM_TRY(read_last_version(store, LAST_VERSION_IN("schema_migrations"), &out->exists, &out->required));
    KM_TRY(read_last_version(store, LAST_VERSION_IN("schema_additions"), &has_additions, &last_addition));
    out->applied = KM_MAX(out->required, last_addition);
    return KM_SUCCESS;
}

static KM_RESULT check_known(int64_t version) {
    if (version > latest_version)
        return km_fail(KM_PRECONDITION,
                       "the database has schema version %lld, which is newer than this program's %lld; upgrade Keymill",
                       (long long)version, (long long)latest_version);
    return KM_SUCCESS;
}

static KM_RESULT apply_missing(km_store *store) {
    KM_AUTO(km_transaction) transaction = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_DURABLE, &transaction));
    // Whoever comes second waits here, and then finds nothing to do.
    KM_TRY(km_sql(store, "SELECT pg_advisory_xact_lock($1)", KM_VALUES(km_number_value(MIGRATION_LOCK)), NULL));
    KM_TRY(km_sql_script(
        store,
        // Running coordinators queue behind a migration that waits for a table, as it would during a pg_dump.
        "SET LOCAL lock_timeout = 1000;"
        "CREATE TABLE IF NOT EXISTS schema_migrations (version bigint PRIMARY KEY, apply_time bigint NOT NULL)",
        NULL));

    schema_state schema;
    KM_TRY(read_schema(store, &schema));
    KM_TRY(check_known(schema.required));
    for (int64_t version = 1; version <= latest_version; version++) {
        if (version <= schema.applied)
            continue;
        KM_TRY(km_sql_script(store, migrations[version - 1], NULL));
        // Only the first migration is required at once. The others are additions until km_store_require_schema.
        KM_TRY(km_sql(store,
                      version == 1 ? "INSERT INTO schema_migrations VALUES ($1, " KM_SQL_NOW ")"
                                   : "INSERT INTO schema_additions VALUES ($1, " KM_SQL_NOW ")",
                      KM_VALUES(km_number_value(version)), NULL));
    }
    return km_transaction_commit(&transaction);
}

km_status km_store_check_schema(km_store *store) {
    schema_state schema;
    KM_TRY(read_schema(store, &schema));
    if (!schema.exists)
        return km_fail(KM_PRECONDITION, "the database holds no cluster yet; run 'kmsctl init' for a new one, or "
                                        "'kmsctl restore' for one that was lost");
    if (schema.applied < latest_version)
        return km_fail(KM_PRECONDITION,
                       "the database has schema version %lld, which is older than this program's %lld; use the kmsctl "
                       "of the cluster's release, or back up with that and then upgrade with 'kmsctl init'",
                       (long long)schema.applied, (long long)latest_version);
    return check_known(schema.applied);
}

km_status km_store_migrate(km_store *store) {
    schema_state schema;
    KM_TRY(read_schema(store, &schema));
    KM_TRY(check_known(schema.required));
    if (schema.applied >= latest_version)
        return KM_SUCCESS;
    int usual_timeout_ms = store->timeout_ms;
    store->timeout_ms = KM_MAX(usual_timeout_ms, MIGRATION_TIMEOUT_MS);
    km_status status = apply_missing(store);
    store->timeout_ms = usual_timeout_ms;
    return status;
}

km_status km_store_require_schema(km_store *store) {
    return km_sql(store,
                  "INSERT INTO schema_migrations SELECT version, apply_time FROM schema_additions WHERE version <= $1"
                  " ON CONFLICT DO NOTHING",
                  KM_VALUES(km_number_value(latest_version)), NULL);
}
