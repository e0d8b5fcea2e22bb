#include "bench/experiments/history_restore.h"

#include "common/base/clock.h"

#define OWN_DATABASE "postgres"
#define RESTORED_DATABASE "restored"

// The parts of the URL that `kmsctl dev up` writes: postgresql://USER:PASSWORD@SERVER/DATABASE.
typedef struct {
    const char *user, *password, *server;
} database_address;

static database_address address_of(km_testbed *testbed) {
    km_span rest =
        km_span_from(km_span_of(km_testbed_variable(testbed, "KEYMILL_DATABASE_URL")), strlen("postgresql://"));
    database_address address;
    address.user = km_arena_text(&testbed->arena, km_span_split(&rest, ':'));
    address.password = km_arena_text(&testbed->arena, km_span_split(&rest, '@'));
    address.server = km_arena_text(&testbed->arena, km_span_split(&rest, '/'));
    return address;
}

static KM_RESULT psql(km_testbed *testbed, const char *database, const char *statement, km_buffer *output) {
    database_address at = address_of(testbed);
    const char *url = km_arena_printf(&testbed->arena, "postgresql://%s@%s/%s", at.user, at.server, database);
    return km_child_run_with(KM_WORDS("psql", "-XAtq", "--command", statement, url),
                             KM_WORDS(km_arena_printf(&testbed->arena, "PGPASSWORD=%s", at.password)), output);
}

km_status km_history_fill_audit_log(km_testbed *testbed, uint32_t records) {
    const char *statement = km_arena_printf(
        &testbed->arena,
        "WITH before AS (UPDATE head SET audit_sequence = audit_sequence + %u RETURNING audit_sequence - %u AS last) "
        "INSERT INTO audit_records SELECT last + n, 1767225600000000 + n * 31415::bigint, 'default', 'orders-service',"
        " md5((n %% 50)::text), '10.0.0.' || n %% 250, 'key.rotate', 'orders-' || n %% 1000, 'ok', 'version=' || n,"
        " sha256(n::text::bytea) FROM before, generate_series(1, %u) n",
        records, records, records);
    KM_TRY(psql(testbed, OWN_DATABASE, statement, NULL));
    // Otherwise the first backup would share the machine with this.
    return psql(testbed, OWN_DATABASE, "VACUUM ANALYZE audit_records", NULL);
}

static KM_RESULT time_kmsctl(km_testbed *testbed, const char *database, const char *const words[3], int64_t *out_us) {
    KM_AUTO(km_buffer) kmsctl = {0};
    database_address at = address_of(testbed);
    const char *url = km_arena_printf(&testbed->arena, "KEYMILL_DATABASE_URL=postgresql://%s:%s@%s/%s", at.user,
                                      at.password, at.server, database);
    const char *root_key = km_arena_printf(&testbed->arena, "--root-key=%s/root.key", testbed->dir);
    int64_t start_us = km_now_us();
    KM_TRY(km_child_run_with(KM_WORDS(km_program_sibling("kmsctl", &kmsctl), words[0], root_key, words[1], words[2]),
                             KM_WORDS(url), NULL));
    *out_us = km_now_us() - start_us;
    return KM_SUCCESS;
}

km_status km_history_back_up_and_restore(km_testbed *testbed, uint32_t records, km_restore_times *out) {
    const char *file = km_arena_printf(&testbed->arena, "%s/backup.zst", testbed->scratch);
    const char *const backup[] = {"backup", km_arena_printf(&testbed->arena, "--out=%s", file), "--yes"};
    const char *const restore[] = {"restore", "--in", file};
    KM_TRY(time_kmsctl(testbed, OWN_DATABASE, backup, &out->backup_us));
    KM_TRY(psql(testbed, OWN_DATABASE, "CREATE DATABASE " RESTORED_DATABASE, NULL));
    KM_TRY(time_kmsctl(testbed, RESTORED_DATABASE, restore, &out->restore_us));

    KM_AUTO(km_buffer) counted = {0};
    uint64_t count = 0;
    KM_TRY(psql(testbed, RESTORED_DATABASE, "SELECT count(*) FROM audit_records", &counted));
    if (!km_span_to_u64(km_span_trim(km_buffer_span(&counted)), &count) || count < records)
        return km_fail(KM_DATA_LOSS, "the restore gave %llu of %u audit records", (unsigned long long)count, records);
    return psql(testbed, OWN_DATABASE, "DROP DATABASE " RESTORED_DATABASE, NULL);
}
