// Keymill's Transit front against Vault. Each key is made in Vault and restored into Keymill, so both get the very same
// requests, and Vault's replies can be checked as Keymill's are.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

#include "bench/process/interrupt.h"
#include "client/vault/vault_client.h"
#include "common/system/process.h"

enum { CONNECTIONS = 64, START_TRIES = 600, START_PAUSE_US = 100000 };

static const struct {
    const char *op;
    size_t in_flight;
    double goal;
} comparisons[] = {
    {.op = "aes-gcm-encrypt", .in_flight = CONNECTIONS, .goal = 12},
    {.op = "ecdsa-sign", .in_flight = CONNECTIONS, .goal = 4},
    {.op = "rsa-oaep-decrypt", .in_flight = CONNECTIONS, .goal = 1.3},
    {.op = "aes-gcm-encrypt", .in_flight = 1, .goal = 1},
};

// Without a body it is a GET.
static KM_RESULT call(km_testbed *testbed, const char *mount, const char *path, const char *body,
                      const km_json **data) {
    km_vault_config config = {.address = km_testbed_variable(testbed, "VAULT_ADDR"),
                              .token = km_span_of(km_testbed_variable(testbed, "VAULT_TOKEN")),
                              .mount = mount};
    KM_AUTO_PTR(km_vault) server = NULL;
    KM_TRY(km_vault_open(&config, &server));
    return body ? km_vault_post(server, path, km_span_of(body), &testbed->arena, data)
                : km_vault_get(server, path, &testbed->arena, data);
}

static KM_RESULT start_vault(km_testbed *testbed) {
    unsigned port = 0;
    uint8_t random[16];
    char token[2 * sizeof random + 1];
    km_random(random, sizeof random);
    km_hex_format(KM_SPAN(random), token);
    KM_TRY(km_testbed_make_scratch(testbed));
    KM_TRY(km_free_port(&port));
    km_arena *arena = &testbed->arena;
    testbed->env_text =
        km_arena_printf(arena, "export VAULT_ADDR=http://127.0.0.1:%u\nexport VAULT_TOKEN=%s\n", port, token);

    km_child_spec server = {.words = KM_WORDS("vault", "server", "-dev", "-dev-no-store-token",
                                              km_arena_printf(arena, "-dev-listen-address=127.0.0.1:%u", port)),
                            .variables = KM_WORDS(km_arena_printf(arena, "VAULT_DEV_ROOT_TOKEN_ID=%s", token)),
                            .log_path = km_arena_printf(arena, "%s/vault.log", testbed->scratch)};
    KM_TRY(km_testbed_spawn(testbed, KM_SERVER_COORDINATOR, &server));
    for (int tries = 0; tries < START_TRIES && km_child_running(&testbed->children[0]); tries++) {
        const km_json *unused = NULL;
        if (call(testbed, "sys", "mounts/transit", "{\"type\":\"transit\"}", &unused).code == KM_OK)
            return KM_SUCCESS;
        KM_TRY(km_pause(START_PAUSE_US));
    }
    return km_child_failure("vault", server.log_path);
}

static KM_RESULT share_key(km_testbed *vault, km_testbed *keymill, const char *name, const char *type) {
    km_arena *arena = &vault->arena;
    const km_json *data = NULL;
    const char *settings =
        km_arena_printf(arena, "{\"type\":\"%s\",\"exportable\":true,\"allow_plaintext_backup\":true}", type);
    KM_TRY(call(vault, "transit", km_arena_printf(arena, "keys/%s", name), settings, &data));
    KM_TRY(call(vault, "transit", km_arena_printf(arena, "backup/%s", name), NULL, &data));
    KM_AUTO(km_buffer) body = {0};
    km_json_begin_object(&body, NULL);
    km_json_put_string(&body, "backup", km_json_string(km_json_get(data, "backup")));
    km_json_end_object(&body);
    return call(keymill, "transit", km_arena_printf(arena, "restore/%s", name), km_buffer_text(&body), &data);
}

static KM_RESULT add_comparison(km_trial_set *set, km_study *study, size_t number) {
    static const char *const sides[] = {"Keymill", "Vault"};
    km_workload_spec spec = {.op = km_bench_op_named(comparisons[number].op),
                             .payload_bytes = KM_DEFAULT_PAYLOAD_BYTES,
                             .key = km_arena_printf(study->arena, "shared-%zu", number)};
    KM_TRY(share_key(set->testbeds[1], set->testbeds[0], spec.key, spec.op->key_type));
    size_t in_flight = comparisons[number].in_flight;
    km_curve *curve =
        km_study_curve(study, km_arena_printf(study->arena, "%s, %zu in flight", spec.op->title, in_flight));
    for (size_t side = 0; side < KM_COUNT(sides); side++) {
        KM_TRY(km_trial_set_add(set, km_curve_point(curve, (double)side, "%s", sides[side]), set->testbeds[0], &spec,
                                in_flight));
        // The workload is prepared and checked through Keymill, but the calls go to this side.
        km_testbed *testbed = set->testbeds[side];
        km_trial_set_last(set)->testbed = testbed;
        KM_TRY(km_trial_use_front(km_trial_set_last(set), &km_bench_fronts[KM_FRONT_TRANSIT]));
    }
    return KM_SUCCESS;
}

static void add_finding(km_study *study, size_t number, const km_point *ours) {
    const km_bench_op *op = km_bench_op_named(comparisons[number].op);
    const km_metric *measure = &km_metric_per_cpu_second;
    km_metric ratio = {km_arena_printf(study->arena, "over_vault_%s", op->name),
                       km_arena_printf(study->arena, "%s per server CPU-second, over Vault's", op->title),
                       KM_UNIT_RATIO, KM_BETTER_HIGHER};
    if (comparisons[number].in_flight == 1) {
        measure = &km_metric_p50;
        ratio = (km_metric){"latency_over_vault", "Median AES latency at 1 in flight, over Vault's", KM_UNIT_RATIO,
                            KM_BETTER_LOWER};
    }
    km_study_ratio(study, &ratio, comparisons[number].goal, km_point_figure(ours, measure),
                   km_point_figure(ours->next, measure));
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_TRY(km_program_require("vault", "HashiCorp Vault"));
    KM_AUTO(km_buffer) version = {0};
    KM_TRY(km_child_run(KM_WORDS("vault", "version"), &version));
    km_study_note(study, "%.*s. In its points, the figures of the coordinator are those of Vault's one process.",
                  KM_SHOW(km_span_trim(km_buffer_span(&version))));
    KM_AUTO(km_trial_set) set = {0};
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &set.testbeds[0]));
    set.testbeds[1] = KM_NEW(km_testbed);
    KM_TRY(start_vault(set.testbeds[1]));
    for (size_t i = 0; i < KM_COUNT(comparisons); i++)
        KM_TRY(add_comparison(&set, study, i));
    km_status status = km_trials_run(plan, set.trials, set.count);
    for (size_t i = 0; i < KM_COUNT(comparisons); i++)
        add_finding(study, i, set.trials[2 * i].point);
    km_study_add_bars(study, km_metric_per_cpu_second.label, &km_metric_per_cpu_second);
    km_study_add_bars(study, km_metric_p50.label, &km_metric_p50);
    return status;
}

const km_experiment km_experiment_vault = {
    .id = "vault",
    .title = "Against Vault",
    .about = "The same Transit requests over HTTP, on the same keys. Vault runs in dev mode, with storage in memory, a "
             "root token and no audit, all of which favour it.",
    .run = run,
};
