// One coordinator against two, under wrk. Its threads are dealt out over the coordinators, as a load balancer would.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

#include "bench/testbed/machine.h"
#include "common/base/clock.h"
#include "common/formats/json.h"
#include "common/system/file.h"

// wrk's own threads want cores too.
enum { CORES_FOR_TWO = 4 };

typedef struct {
    const char *script_path, *url;
    int64_t p50_us, p99_us; // Of the last round.
} wrk_target;

static const char script_tail[] =
    "wrk.method = 'POST'\n"
    "wrk.headers['Content-Type'] = 'application/json'\n"
    "local targets, threads = {}, 0\n"
    "for host, port in addresses:gmatch('([^:,]+):(%d+)') do table.insert(targets, wrk.lookup(host, port)[1]) end\n"
    "function setup(thread)\n"
    "  thread.addr = targets[threads % #targets + 1]\n"
    "  threads = threads + 1\n"
    "end\n"
    "function done(run, latency)\n"
    "  local e = run.errors\n"
    "  io.write(string.format('{\"ops\":%d,\"errors\":%d,\"us\":%d,\"p50\":%d,\"p99\":%d}', run.requests - e.status,\n"
    "    e.connect + e.read + e.write + e.status + e.timeout, run.duration, latency:percentile(50), "
    "latency:percentile(99)))\n"
    "end\n";

static KM_RESULT drive_wrk(const km_trial *trial, int64_t duration_us, km_load_result *result) {
    wrk_target *target = trial->context;
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) output = {0};
    const char *seconds = km_arena_printf(&arena, "%lld", (long long)KM_MAX(duration_us / KM_US_PER_SECOND, 1));
    KM_TRY(
        km_child_run(KM_WORDS("wrk", "-t10", "-c100", "-d", seconds, "-s", target->script_path, target->url), &output));

    const km_json *report = NULL;
    KM_TRY(km_json_parse(km_span_of(strrchr(km_buffer_text(&output), '{')), "wrk's report", &arena, &report));
    int64_t ops = 0, errors = 0, us = 0;
    if (!km_json_to_i64(km_json_get(report, "ops"), &ops) || !km_json_to_i64(km_json_get(report, "errors"), &errors) ||
        !km_json_to_i64(km_json_get(report, "us"), &us) ||
        !km_json_to_i64(km_json_get(report, "p50"), &target->p50_us) ||
        !km_json_to_i64(km_json_get(report, "p99"), &target->p99_us))
        return km_fail(KM_INTERNAL, "wrk's report lacks a figure");
    result->ops = (uint64_t)ops;
    result->errors = (uint64_t)errors;
    result->seconds = (double)us / 1e6;
    result->first_error = km_fail(KM_UNKNOWN, "wrk saw a failed request");
    return KM_SUCCESS;
}

static void record_latency(const km_trial *trial) {
    const wrk_target *target = trial->context;
    km_point_add(trial->point, &km_metric_p50, (double)target->p50_us);
    km_point_add(trial->point, &km_metric_p99, (double)target->p99_us);
}

static KM_RESULT use_wrk(km_trial *trial) {
    km_testbed *testbed = trial->testbed;
    KM_AUTO(km_buffer) path = {0};
    KM_AUTO(km_buffer) body = {0};
    KM_TRY(km_transit_request(&trial->workload->cases[0].request, &path, &body));
    const char *addresses = km_testbed_variable(testbed, "VAULT_ADDR");
    const char *script = km_arena_printf(
        &testbed->arena, "local addresses = '%s'\nwrk.body = '%s'\nwrk.headers['X-Vault-Token'] = '%s'\n%s", addresses,
        km_buffer_text(&body), km_testbed_variable(testbed, "VAULT_TOKEN"), script_tail);

    wrk_target *target = KM_ARENA_NEW(&testbed->arena, wrk_target, 1);
    trial->context = target;
    target->script_path = km_arena_printf(&testbed->arena, "%s/wrk.lua", testbed->scratch);
    target->url = km_arena_printf(&testbed->arena, "http://%.*s%s", (int)strcspn(addresses, ","), addresses,
                                  km_buffer_text(&path));
    trial->drive = drive_wrk;
    trial->after = record_latency;
    return km_file_write(target->script_path, km_span_of(script), 0600, true);
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    static const km_metric single = {"single_ops_per_second", "One coordinator", KM_UNIT_PER_SECOND, KM_BETTER_HIGHER};
    static const km_metric gain = {"speed_up_2", "Two coordinators over one", KM_UNIT_RATIO, KM_BETTER_HIGHER};
    KM_TRY(km_program_require("wrk", "wrk"));
    KM_AUTO(km_trial_set) set = {0};
    KM_TRY(km_testbed_start(&(km_testbed_spec){0}, &set.testbeds[0]));
    km_curve *curve = km_study_curve(study, "AES-256-GCM encrypt over HTTP");
    for (size_t count = 1; count <= 2; count++) {
        km_server_group_spec group = {.base = set.testbeds[0], .coordinators = count, .workers = 1, .fips = plan->fips};
        KM_TRY(km_server_group_start(&group, &set.testbeds[count]));
        km_point *point = km_curve_point(curve, (double)count, "%zu coordinator%s", count, count > 1 ? "s" : "");
        KM_TRY(km_trial_set_add_op(&set, point, set.testbeds[count], "aes-gcm-encrypt", 0));
        KM_TRY(use_wrk(km_trial_set_last(&set)));
    }
    km_point *two = km_trial_set_last(&set)->point;
    if (km_machine_cores() < CORES_FOR_TWO) {
        two->marks = KM_MARK_OVERSUBSCRIBED;
        km_study_note(study, "wrk, two coordinators and a worker need %d cores, and this machine has %zu.",
                      CORES_FOR_TWO, km_machine_cores());
    }

    km_status status = km_trials_run(plan, set.trials, set.count);
    km_curve_add_scaling(curve, NULL);
    km_study_copy_finding(study, &single, km_point_figure(curve->points, &km_metric_throughput));
    km_study_copy_finding(study, &gain, km_point_figure(two, &km_metric_speed_up))->marks = two->marks;
    km_study_add_bars(study, km_metric_throughput.label, &km_metric_throughput);
    km_study_add_bars(study, km_metric_p99.label, &km_metric_p99);
    return status;
}

const km_experiment km_experiment_coordinators = {
    .id = "coordinators",
    .title = "A second coordinator",
    .about = "Transit encryptions from wrk with 10 threads and 100 connections, on one worker. wrk checks only the "
             "status of each reply.",
    .run = run,
};
