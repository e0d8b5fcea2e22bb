// Whether a long history makes a change, a move from Vault or a restore slow.
#include "bench/experiments/experiment.h"
#include "bench/experiments/history_backup.h"
#include "bench/experiments/history_restore.h"
#include "bench/process/interrupt.h"
#include "bench/process/progress.h"
#include "client/vault/vault_client.h"
#include "common/base/clock.h"
#include "common/base/limits.h"

// A key of 9,990 versions has room for this many rotations.
enum { CALLS_PER_ROUND = 10 };

typedef struct {
    uint32_t long_history, moved_history, audit_records;
} sizes;

static const km_metric duration = {"seconds", "Time", KM_UNIT_SECONDS, KM_BETTER_LOWER};

static double seconds_since(int64_t start_us) {
    return (double)(km_now_us() - start_us) / 1e6;
}

// Through Transit's restore. *seconds leaves out the making of the backup.
static KM_RESULT import_history(km_testbed *testbed, const char *name, km_history_type type, uint32_t versions,
                                double *seconds) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) body = {0};
    KM_TRY(km_history_restore_request(type, versions, &body));
    km_vault_config config = {.address = km_testbed_variable(testbed, "VAULT_ADDR"),
                              .token = km_span_of(km_testbed_variable(testbed, "VAULT_TOKEN")),
                              .mount = "transit"};
    KM_AUTO_PTR(km_vault) front = NULL;
    KM_TRY(km_vault_open(&config, &front));
    const km_json *unused = NULL;
    int64_t start_us = km_now_us();
    KM_TRY(km_vault_post(front, km_arena_printf(&arena, "restore/%s", name), km_buffer_span(&body), &arena, &unused));
    *seconds = seconds_since(start_us);

    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    Pb__DescribeKeyResponse *response = NULL;
    request.key = name;
    KM_TRY(km_rpc(testbed->client, KM_METHOD_DESCRIBE_KEY, &request, &arena, &response));
    if (response->key->n_versions != versions)
        return km_fail(KM_DATA_LOSS, "%zu of %u versions moved in", response->key->n_versions, versions);
    return KM_SUCCESS;
}

// ---- Changes

static KM_RESULT update(km_client *client, const char *key, bool omit_versions) {
    Pb__UpdateKeyRequest request = PB__UPDATE_KEY_REQUEST__INIT;
    request.key = key;
    request.omit_versions = omit_versions;
    request.deletion_allowed_change_case = PB__UPDATE_KEY_REQUEST__DELETION_ALLOWED_CHANGE_DELETION_ALLOWED;
    return km_rpc(client, KM_METHOD_UPDATE_KEY, &request, NULL, NULL);
}

static KM_RESULT update_omitting_versions(km_client *client, const char *key) {
    return update(client, key, true);
}

static KM_RESULT update_listing_versions(km_client *client, const char *key) {
    return update(client, key, false);
}

static const struct {
    const char *title;
    KM_RESULT (*call)(km_client *client, const char *key);
    km_metric ratio;
    double goal;
} changes[] = {
    {.title = "Rotation",
     .call = km_key_rotate,
     .ratio = {"rotation", "A rotation with a long history, against a new key's", KM_UNIT_RATIO, KM_BETTER_LOWER},
     .goal = 2},
    {.title = "Update",
     .call = update_omitting_versions,
     .ratio = {"update", "An update with a long history, against a new key's", KM_UNIT_RATIO, KM_BETTER_LOWER},
     .goal = 2},
    {.title = "Update that lists the versions",
     .call = update_listing_versions,
     .ratio = {"listing", "The same when the reply lists the versions", KM_UNIT_RATIO, KM_BETTER_LOWER}},
};

// The two keys take turns, and each point gets the median of its calls.
static KM_RESULT time_change(km_testbed *testbed, size_t change, const char *const keys[2], km_point *const points[2]) {
    double seconds[2][CALLS_PER_ROUND];
    for (size_t call = 0; call < CALLS_PER_ROUND; call++)
        for (size_t turn = 0; turn < 2; turn++) {
            size_t side = (call + turn) % 2;
            int64_t start_us = km_now_us();
            KM_TRY(changes[change].call(testbed->client, keys[side]));
            seconds[side][call] = seconds_since(start_us);
        }
    for (size_t side = 0; side < 2; side++)
        km_point_add(points[side], &duration, km_estimate_of(seconds[side], CALLS_PER_ROUND).median);
    return KM_SUCCESS;
}

static KM_RESULT measure_changes(const km_plan *plan, km_testbed *testbed, uint32_t versions, km_study *study) {
    km_point *points[KM_COUNT(changes)][2];
    for (size_t i = 0; i < KM_COUNT(changes); i++) {
        km_curve *curve = km_study_curve(study, changes[i].title);
        points[i][0] = km_curve_point(curve, 1, "1 version");
        points[i][1] = km_curve_point(curve, versions, "%u versions", versions);
        km_chart_line(km_study_chart(study, curve->name, NULL), curve, &duration, NULL);
    }
    for (size_t round = 0; round < plan->rounds; round++) {
        KM_TRY(km_interrupt_check());
        km_progress_say("changing keys");
        const char *const keys[] = {km_arena_printf(&testbed->arena, "new-%zu", round),
                                    km_arena_printf(&testbed->arena, "old-%zu", round)};
        double unused = 0;
        KM_TRY(import_history(testbed, keys[0], KM_HISTORY_AES, 1, &unused));
        KM_TRY(import_history(testbed, keys[1], KM_HISTORY_AES, versions, &unused));
        for (size_t i = 0; i < KM_COUNT(changes); i++)
            KM_TRY(time_change(testbed, i, keys, points[i]));
    }
    for (size_t i = 0; i < KM_COUNT(changes); i++)
        km_study_ratio(study, &changes[i].ratio, changes[i].goal, km_point_figure(points[i][1], &duration),
                       km_point_figure(points[i][0], &duration));
    return KM_SUCCESS;
}

// ---- Moving in

static const struct {
    const char *label;
    km_history_type type;
    km_metric share;
} moves[] = {
    {.label = "AES-256",
     .type = KM_HISTORY_AES,
     .share = {"move_aes", "Moving in an AES key's history, against a call's 30 s", KM_UNIT_SHARE, KM_BETTER_LOWER}},
    {.label = "ECDSA P-384",
     .type = KM_HISTORY_P384,
     .share = {"move_p384", "The same for ECDSA P-384", KM_UNIT_SHARE, KM_BETTER_LOWER}},
};

static KM_RESULT measure_moves(const km_plan *plan, km_testbed *testbed, uint32_t versions, km_study *study) {
    km_curve *curve = km_study_curve(study, km_arena_printf(study->arena, "Moving in %u versions", versions));
    km_chart_line(km_study_chart(study, curve->name, NULL), curve, &duration, NULL);
    for (size_t i = 0; i < KM_COUNT(moves); i++) {
        km_point *point = km_curve_point(curve, (double)i, "%s", moves[i].label);
        km_figure *share = km_study_finding(study, &moves[i].share, 1);
        for (size_t round = 0; round < plan->rounds; round++) {
            KM_TRY(km_interrupt_check());
            km_progress_say("moving in a history");
            const char *name = km_arena_printf(&testbed->arena, "moved-%zu-%zu", i, round);
            double seconds = 0;
            KM_TRY(import_history(testbed, name, moves[i].type, versions, &seconds));
            km_point_add(point, &duration, seconds);
            km_figure_add(share, seconds * 1000 / KM_DEFAULT_TIMEOUT_MS);
        }
    }
    return KM_SUCCESS;
}

// ---- Restoring

static KM_RESULT measure_restores(const km_plan *plan, km_testbed *testbed, uint32_t records, km_study *study) {
    static const km_metric ratio = {"restore", "Restoring a long audit log, against its backup", KM_UNIT_RATIO,
                                    KM_BETTER_LOWER};
    km_curve *curve = km_study_curve(study, km_arena_printf(study->arena, "%u audit records", records));
    km_chart_line(km_study_chart(study, curve->name, NULL), curve, &duration, NULL);
    km_point *backup = km_curve_point(curve, 0, "Backup"), *restore = km_curve_point(curve, 1, "Restore");
    km_progress_say("filling the audit log");
    KM_TRY(km_history_fill_audit_log(testbed, records));
    for (size_t round = 0; round < plan->rounds; round++) {
        KM_TRY(km_interrupt_check());
        km_progress_say("backing up and restoring");
        km_restore_times times;
        KM_TRY(km_history_back_up_and_restore(testbed, records, &times));
        km_point_add(backup, &duration, (double)times.backup_us / 1e6);
        km_point_add(restore, &duration, (double)times.restore_us / 1e6);
    }
    km_study_ratio(study, &ratio, 3, km_point_figure(restore, &duration), km_point_figure(backup, &duration));
    return KM_SUCCESS;
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    static const sizes full = {.long_history = 9990, .moved_history = 4500, .audit_records = 1000000};
    static const sizes quick = {.long_history = 990, .moved_history = 450, .audit_records = 20000};
    const sizes *size = plan->quick ? &quick : &full;
    KM_TRY(km_program_require("psql", "postgresql-client"));
    km_study_note(study, "A long history has %u versions, a moved one %u, and the audit log %u records.",
                  size->long_history, size->moved_history, size->audit_records);
    KM_AUTO_PTR(km_testbed) testbed = NULL;
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &testbed));
    KM_TRY(measure_restores(plan, testbed, size->audit_records, study));
    km_testbed_free(&testbed);

    // The rest runs on a new cluster, whose database is not still writing out those restores.
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &testbed));
    KM_TRY(measure_changes(plan, testbed, size->long_history, study));
    return measure_moves(plan, testbed, size->moved_history, study);
}

const km_experiment km_experiment_history = {
    .id = "history",
    .title = "A long history",
    .about = "Changes of a key with many versions and of a new key take turns. Vault's backup of a long history is "
             "restored through the Transit front, with one worker. A cluster with a long audit log is backed up, and "
             "restored into an empty database.",
    .run = run,
};
