// The KMIP front with 16 clients: against the Transit front and PyKMIP's server, and then over the number of workers.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

#include "bench/load/kmip.h"
#include "bench/process/interrupt.h"
#include "bench/testbed/machine.h"
#include "common/system/file.h"
#include "common/system/process.h"

enum { CLIENTS = 16, START_TRIES = 600, START_PAUSE_US = 100000, SWEPT_OPS = 3 };
enum { KEYMILL, KEYMILL_WITH_TLS, PYKMIP }; // The testbeds of the comparison.

// The last is there for PyKMIP, which has neither of the two before it.
static const char *const ops[] = {"aes-gcm-encrypt", "rsa-oaep-decrypt", "ecdsa-sign", "rsa-sign"};
static const size_t worker_counts[] = {1, 2, 4, 8};

static KM_RESULT start_keymill(const km_plan *plan, size_t workers, km_testbed **out) {
    return km_testbed_start(&(km_testbed_spec){.workers = workers, .fips = plan->fips, .arguments = KM_WORDS("--kmip")},
                            out);
}

static km_load_endpoint keymill_endpoint(km_testbed *keymill) {
    return (km_load_endpoint){.protocol = &km_kmip_protocol,
                              .address = km_testbed_variable(keymill, "KEYMILL_KMIP_ADDR"),
                              .ca_file = km_testbed_variable(keymill, "KEYMILL_KMIP_CA"),
                              .cert_file = km_testbed_variable(keymill, "KEYMILL_KMIP_CERT"),
                              .key_file = km_testbed_variable(keymill, "KEYMILL_KMIP_KEY"),
                              .server_name = "127.0.0.1"};
}

// It gets the certificates of Keymill's port.
static KM_RESULT start_pykmip(km_testbed *testbed, km_testbed *keymill, km_load_endpoint *endpoint) {
    km_arena *arena = &testbed->arena;
    unsigned port = 0;
    KM_TRY(km_testbed_make_scratch(testbed));
    KM_TRY(km_free_port(&port));
    *endpoint = keymill_endpoint(keymill);
    endpoint->address = km_arena_printf(arena, "127.0.0.1:%u", port);
    endpoint->needs_nonce = true;

    const char *settings_path = km_arena_printf(arena, "%s/server.conf", testbed->scratch);
    const char *settings = km_arena_printf(
        arena,
        "[server]\nhostname=127.0.0.1\nport=%u\ncertificate_path=%s/kmip/server.crt\nkey_path=%s/kmip/server.key\n"
        "ca_path=%s\nauth_suite=TLS1.2\npolicy_path=%s\nlogging_level=WARNING\ndatabase_path=%s/objects.db\n",
        port, keymill->dir, keymill->dir, endpoint->ca_file, testbed->scratch, testbed->scratch);
    KM_TRY(km_file_write(settings_path, km_span_of(settings), 0600, true));
    km_child_spec server = {.log_path = km_arena_printf(arena, "%s/server.log", testbed->scratch)};
    server.words = KM_WORDS("pykmip-server", "--config_path", settings_path, "--log_path", server.log_path);
    // It is killed at the end, and so cannot remove the temporary folder that it shares with its own children.
    server.variables = KM_WORDS(km_arena_printf(arena, "TMPDIR=%s", testbed->scratch));
    KM_TRY(km_testbed_spawn(testbed, KM_SERVER_COORDINATOR, &server));

    for (int tries = 0; tries < START_TRIES && km_child_running(&testbed->children[0]); tries++) {
        KM_AUTO_PTR(km_connections) probe = NULL;
        if (km_connections_open(endpoint, 1, &probe).code == KM_OK)
            return KM_SUCCESS;
        KM_TRY(km_pause(START_PAUSE_US));
    }
    return km_child_failure("pykmip-server", server.log_path);
}

// Adds a trial whose key can be copied. The workload is prepared and checked through `keymill`.
static KM_RESULT add_trial(km_trial_set *set, km_testbed *keymill, const km_bench_op *op) {
    Pb__CreateKeyRequest request = PB__CREATE_KEY_REQUEST__INIT;
    request.key = op->name;
    request.type = op->key_type;
    request.exportable = true;
    Pb__CreateKeyResponse *response = NULL;
    km_status status = km_rpc(keymill->client, KM_METHOD_CREATE_KEY, &request, &keymill->arena, &response);
    if (status.code != KM_EXISTS)
        KM_TRY(status);
    km_workload_spec spec = {.op = op, .payload_bytes = KM_DEFAULT_PAYLOAD_BYTES, .key = op->name};
    return km_trial_set_add(set, NULL, keymill, &spec, CLIENTS);
}

static KM_RESULT send_over_kmip(km_trial *trial, km_load_endpoint endpoint) {
    KM_TRY(km_kmip_copy_key(&endpoint, trial->workload, &trial->testbed->arena));
    km_trial_use_endpoint(trial, &endpoint);
    return KM_SUCCESS;
}

static KM_RESULT add_kmip_trial(km_trial_set *set, km_testbed *keymill, const km_bench_op *op, km_point *point) {
    KM_TRY(add_trial(set, keymill, op));
    km_trial_set_last(set)->point = point;
    km_status status = send_over_kmip(km_trial_set_last(set), keymill_endpoint(keymill));
    // KM_UNSUPPORTED would report the experiment as one that this machine cannot run.
    return status.code == KM_UNSUPPORTED ? km_status_as(KM_INTERNAL, status) : status;
}

static KM_RESULT add_transit_trial(km_trial_set *set, km_testbed *keymill, const km_bench_op *op, km_point *point) {
    KM_TRY(add_trial(set, keymill, op));
    km_trial_set_last(set)->point = point;
    return km_trial_use_front(km_trial_set_last(set), &km_bench_fronts[KM_FRONT_TRANSIT]);
}

static KM_RESULT add_pykmip_trial(km_trial_set *set, const km_load_endpoint *pykmip, const km_bench_op *op,
                                  km_curve *curve) {
    KM_TRY(add_trial(set, set->testbeds[KEYMILL], op));
    km_trial *trial = km_trial_set_last(set);
    trial->testbed = set->testbeds[PYKMIP];
    km_status status = send_over_kmip(trial, *pykmip);
    if (status.code == KM_OK)
        trial->point = km_curve_point(curve, 3, "PyKMIP");
    if (status.code != KM_UNSUPPORTED)
        return status;
    km_study_note(curve->study, "PyKMIP's server refuses %s: %s", op->title, status.message);
    km_workload_free(&set->workloads[--set->count]);
    return KM_SUCCESS;
}

static void add_ratios(km_study *study, const km_bench_op *op, const km_curve *curve) {
    static const struct {
        const char *name;
        double goal;
    } others[] = {{"transit_tls", 1}, {"transit", 0}, {"pykmip", 0}};
    const km_point *ours = curve->points, *other = ours->next;
    for (size_t i = 0; other; i++, other = other->next) {
        km_metric ratio = {km_arena_printf(study->arena, "over_%s_%s", others[i].name, op->name),
                           km_arena_printf(study->arena, "%s per server CPU-second, over %s", op->title, other->label),
                           KM_UNIT_RATIO, KM_BETTER_HIGHER};
        km_study_ratio(study, &ratio, others[i].goal, km_point_figure(ours, &km_metric_per_cpu_second),
                       km_point_figure(other, &km_metric_per_cpu_second));
    }
}

static KM_RESULT compare(const km_plan *plan, km_study *study) {
    KM_AUTO(km_trial_set) set = {0};
    km_testbed **testbeds = set.testbeds;
    KM_TRY(start_keymill(plan, 1, &testbeds[KEYMILL]));
    km_server_group_spec group = {
        .base = testbeds[KEYMILL], .coordinators = 1, .workers = 1, .client_tls = true, .fips = plan->fips};
    KM_TRY(km_server_group_start(&group, &testbeds[KEYMILL_WITH_TLS]));
    km_load_endpoint pykmip;
    testbeds[PYKMIP] = KM_NEW(km_testbed);
    KM_TRY(start_pykmip(testbeds[PYKMIP], testbeds[KEYMILL], &pykmip));

    km_curve *curves[KM_COUNT(ops)];
    for (size_t i = 0; i < KM_COUNT(ops); i++) {
        const km_bench_op *op = km_bench_op_named(ops[i]);
        km_curve *curve = curves[i] = km_study_curve(study, op->title);
        KM_TRY(add_kmip_trial(&set, testbeds[KEYMILL], op, km_curve_point(curve, 0, "KMIP")));
        KM_TRY(add_transit_trial(&set, testbeds[KEYMILL_WITH_TLS], op, km_curve_point(curve, 1, "Transit with TLS")));
        KM_TRY(add_transit_trial(&set, testbeds[KEYMILL], op, km_curve_point(curve, 2, "Transit without TLS")));
        KM_TRY(add_pykmip_trial(&set, &pykmip, op, curve));
    }
    km_status status = km_trials_run(plan, set.trials, set.count);
    for (size_t i = 0; i < KM_COUNT(ops); i++)
        add_ratios(study, km_bench_op_named(ops[i]), curves[i]);
    km_study_add_bars(study, km_metric_per_cpu_second.label, &km_metric_per_cpu_second);
    return status;
}

static KM_RESULT sweep_workers(const km_plan *plan, km_study *study) {
    KM_AUTO(km_trial_set) set = {0};
    size_t sizes = plan->quick ? 2 : KM_COUNT(worker_counts);
    for (size_t size = 0; size < sizes; size++)
        KM_TRY(start_keymill(plan, worker_counts[size], &set.testbeds[size]));

    km_curve *curves[SWEPT_OPS];
    for (size_t i = 0; i < SWEPT_OPS; i++) {
        const km_bench_op *op = km_bench_op_named(ops[i]);
        curves[i] = km_study_curve(study, km_arena_printf(study->arena, "%s over KMIP, by workers", op->title));
        for (size_t size = 0; size < sizes; size++) {
            size_t workers = worker_counts[size];
            km_point *point = km_curve_point(curves[i], (double)workers, "%zu worker%s", workers, size ? "s" : "");
            point->marks = workers > km_machine_cores() ? KM_MARK_OVERSUBSCRIBED : 0;
            KM_TRY(add_kmip_trial(&set, set.testbeds[size], op, point));
        }
    }
    km_status status = km_trials_run(plan, set.trials, set.count);
    for (size_t i = 0; i < SWEPT_OPS; i++)
        km_curve_add_scaling(curves[i], "Workers");
    return status;
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_TRY(km_program_require("pykmip-server", "python3-pykmip"));
    KM_TRY(compare(plan, study));
    return sweep_workers(plan, study);
}

const km_experiment km_experiment_kmip = {
    .id = "kmip",
    .title = "KMIP",
    .about = "Binary KMIP 1.4 over mutual TLS from 16 clients, each with one request in flight. Transit and PyKMIP's "
             "server get the same inputs and keys. In PyKMIP's points, the figures of the coordinator are those of "
             "its server.",
    .run = run,
};
