// Keymill's PKCS#11 module: key size by threads on cards, in software and against SoftHSM, and what opening it costs.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

#include "bench/process/progress.h"
#include "bench/trials/pkcs11.h"
#include "common/crypto/card_id.h"

enum { CARDS = 4, MOST_THREADS = 8, MANY_THREADS = 16, FEW_KEYS = 10 };
// A card takes up to a second and a half for a signature, so its rounds are this many times as long as the plan's.
enum { CARD_ROUND_FACTOR = 3 };

// Cards get only the RSA keys, since nothing is published of their times for ECDSA.
static const char *const ops[] = {"ecdsa-sign", "rsa-sign", "rsa-4096-sign"};
enum { ECDSA, FIRST_RSA };

typedef struct {
    size_t op_count;
    size_t thread_step; // From 1 to MOST_THREADS.
    unsigned speed_up;
    size_t many_keys;
    const char *many_keys_label;
} shape;

static const shape full = {
    .op_count = KM_COUNT(ops), .thread_step = 1, .speed_up = 1, .many_keys = 10000, .many_keys_label = "10,000 keys"};
static const shape quick = {.op_count = FIRST_RSA + 1,
                            .thread_step = MOST_THREADS - 1,
                            .speed_up = 5,
                            .many_keys = 300,
                            .many_keys_label = "300 keys"};

// Where a key is. SoftHSM's keys are made through a worker, so that the cluster can check their signatures too.
typedef enum { ON_CARDS, IN_SOFTWARE, IN_SOFTHSM, PLACE_COUNT } place;
static const struct {
    const char *label, *backend;
} places[PLACE_COUNT] = {
    [ON_CARDS] = {.label = "four cards", .backend = KM_CRYPTECH_BACKEND},
    [IN_SOFTWARE] = {.label = "software"},
    [IN_SOFTHSM] = {.label = "SoftHSM alone", .backend = "pkcs11"},
};

// One cluster that has every backend, and a key in each for every operation.
typedef struct {
    const shape *size;
    km_testbed *testbed;
    km_pkcs11_token module, softhsm;
    km_workload *workloads[PLACE_COUNT][KM_COUNT(ops)]; // NULL where there is no such key.
    km_pkcs11_key keys[PLACE_COUNT][KM_COUNT(ops)];
} signing_setup;

static void signing_setup_free(signing_setup *setup) {
    km_pkcs11_token_free(&setup->module);
    km_pkcs11_token_free(&setup->softhsm);
    for (place where = 0; where < PLACE_COUNT; where++)
        for (size_t op = 0; op < KM_COUNT(ops); op++)
            km_workload_free(&setup->workloads[where][op]);
    km_testbed_free(&setup->testbed);
}

static KM_RESULT make_keys(signing_setup *setup) {
    km_progress_say("making keys");
    for (place where = 0; where < PLACE_COUNT; where++)
        for (size_t op = where == ON_CARDS ? FIRST_RSA : ECDSA; op < KM_MIN(setup->size->op_count, KM_COUNT(ops));
             op++) {
            km_workload_spec spec = {.op = km_bench_op_named(ops[op]),
                                     .payload_bytes = KM_DEFAULT_PAYLOAD_BYTES,
                                     .backend = places[where].backend};
            KM_TRY(km_workload_prepare(setup->testbed->client, &spec, &setup->workloads[where][op]));
        }
    return km_testbed_await_cards(setup->testbed, CARDS + 1); // SoftHSM's token counts as one.
}

static KM_RESULT find_key(signing_setup *setup, place where, size_t op) {
    const km_workload *workload = setup->workloads[where][op];
    km_pkcs11_key *key = &setup->keys[where][op];
    *key = (km_pkcs11_key){.token = where == IN_SOFTHSM ? &setup->softhsm : &setup->module, .workload = workload};
    if (where != IN_SOFTHSM)
        return km_pkcs11_find_by_label(key->token, workload->cases[0].request.key, &key->handle);
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(workload->spec.op->key_type), &type));
    return km_pkcs11_find_by_type(key->token, type, &key->handle);
}

static KM_RESULT set_up(const km_plan *plan, CK_FUNCTION_LIST *module, km_arena *arena, signing_setup *setup) {
    const char *cards = km_arena_printf(arena, "--emulated-cards=%d", CARDS);
    const char *speed_up = km_arena_printf(arena, "--card-arg=--speed-up=%u", setup->size->speed_up);
    km_testbed_spec spec = {.fips = plan->fips,
                            .arguments = KM_WORDS("--softhsm", cards, "--card-arg=--blinding=on", speed_up)};
    KM_TRY(km_testbed_start(&spec, &setup->testbed));
    KM_TRY(make_keys(setup));

    KM_TRY(km_bench_open_module(module, setup->testbed, &setup->module));
    KM_TRY(km_bench_open_softhsm(setup->testbed, &setup->softhsm));
    for (place where = 0; where < PLACE_COUNT; where++)
        for (size_t op = 0; op < KM_COUNT(ops); op++)
            if (setup->workloads[where][op])
                KM_TRY(find_key(setup, where, op));
    return KM_SUCCESS;
}

static km_figure *add_ratio(km_study *study, km_metric metric, double goal, const km_point *over,
                            const km_point *under) {
    return km_study_ratio(study, &metric, goal, km_point_figure(over, &km_metric_throughput),
                          km_point_figure(under, &km_metric_throughput));
}

// ---- Key size by threads

typedef struct {
    km_trial trials[2 * MOST_THREADS];
    size_t count;
} thread_trials;

// Returns the point with the most threads.
static const km_point *add_thread_curve(signing_setup *setup, place where, size_t op, int64_t round_us, km_curve *curve,
                                        thread_trials *all) {
    km_point *point = NULL;
    for (size_t threads = 1; threads <= MOST_THREADS; threads += setup->size->thread_step) {
        point = km_curve_point(curve, (double)threads, "%zu thread%s", threads, threads > 1 ? "s" : "");
        km_trial *trial = &all->trials[all->count++];
        *trial = (km_trial){.point = point, .load = {.in_flight = threads, .duration_us = round_us}};
        km_trial_use_pkcs11_key(trial, &setup->keys[where][op]);
    }
    return point;
}

static km_curve *curve_for(km_study *study, place where, const km_bench_op *op) {
    return km_study_curve(study, km_arena_printf(study->arena, "%s, %s", op->title, places[where].label));
}

static KM_RESULT vary_threads_on_cards(const km_plan *plan, signing_setup *setup, size_t op, km_chart *chart) {
    km_study *study = chart->study;
    const km_bench_op *row = km_bench_op_named(ops[op]);
    km_curve *curve = curve_for(study, ON_CARDS, row);
    curve->marks = KM_MARK_MODELLED | KM_MARK_EMULATED;
    km_chart_line(chart, curve, &km_metric_throughput, row->title);

    thread_trials all = {0};
    const km_point *most = add_thread_curve(setup, ON_CARDS, op, CARD_ROUND_FACTOR * plan->round_us, curve, &all);
    km_status status = km_trials_run(plan, all.trials, all.count);
    km_curve_add_scaling(curve, NULL);
    km_metric gain = {km_arena_printf(study->arena, "cards_speed_up_%s", row->name),
                      km_arena_printf(study->arena, "%s on four cards: 8 threads over one", row->title), KM_UNIT_RATIO,
                      KM_BETTER_HIGHER};
    add_ratio(study, gain, 3.5, most, curve->points)->marks = curve->marks;
    return status;
}

static KM_RESULT vary_threads_in_software(const km_plan *plan, signing_setup *setup, size_t op, km_study *study) {
    const km_bench_op *row = km_bench_op_named(ops[op]);
    km_chart *chart = km_study_chart(study, km_arena_printf(study->arena, "%s in software", row->title), "Threads");
    km_curve *ours = curve_for(study, IN_SOFTWARE, row), *theirs = curve_for(study, IN_SOFTHSM, row);
    km_chart_line(chart, ours, &km_metric_throughput, "Keymill's module");
    km_chart_line(chart, theirs, &km_metric_throughput, "SoftHSM");

    thread_trials all = {0};
    const km_point *our_most = add_thread_curve(setup, IN_SOFTWARE, op, plan->round_us / 2, ours, &all);
    const km_point *their_most = add_thread_curve(setup, IN_SOFTHSM, op, plan->round_us / 2, theirs, &all);
    km_status status = km_trials_run(plan, all.trials, all.count);
    km_curve_add_scaling(ours, NULL);
    km_curve_add_scaling(theirs, NULL);
    km_metric over = {km_arena_printf(study->arena, "over_softhsm_%s", row->name),
                      km_arena_printf(study->arena, "%s, 8 threads: the module over SoftHSM", row->title),
                      KM_UNIT_RATIO, KM_BETTER_HIGHER};
    add_ratio(study, over, 0, our_most, their_most);
    return status;
}

// ---- Against libkeymill

static KM_RESULT compare_with_library(const km_plan *plan, signing_setup *setup, km_study *study) {
    static const km_metric kept = {"share_of_libkeymill", "ECDSA: 16 threads against libkeymill with 16 in flight",
                                   KM_UNIT_SHARE, KM_BETTER_HIGHER};
    km_curve *curve = km_study_curve(study, "ECDSA P-256 sign, 16 at a time");
    km_point *library = km_curve_point(curve, 0, "libkeymill"), *module = km_curve_point(curve, 1, "Keymill's module");
    km_point *softhsm = km_curve_point(curve, 2, "SoftHSM");
    const km_load_spec load = {.in_flight = MANY_THREADS};
    km_trial trials[] = {
        {.point = library, .testbed = setup->testbed, .load = load, .workload = setup->workloads[IN_SOFTWARE][ECDSA]},
        {.point = module, .testbed = setup->testbed, .load = load},
        {.point = softhsm, .load = load},
    };
    km_trial_use_pkcs11_key(&trials[1], &setup->keys[IN_SOFTWARE][ECDSA]);
    km_trial_use_pkcs11_key(&trials[2], &setup->keys[IN_SOFTHSM][ECDSA]);

    km_status status = km_trials_run(plan, trials, KM_COUNT(trials));
    add_ratio(study, kept, 0.7, module, library);
    km_chart_line(km_study_chart(study, curve->name, NULL), curve, &km_metric_throughput, NULL);
    return status;
}

static KM_RESULT measure_signing(const km_plan *plan, const shape *size, CK_FUNCTION_LIST *module, km_study *study) {
    KM_AUTO(signing_setup) setup = {.size = size};
    KM_TRY(set_up(plan, module, study->arena, &setup));
    km_chart *chart = km_study_chart(study, "Four emulated cards through the module", "Threads");
    for (size_t op = FIRST_RSA; op < size->op_count; op++)
        KM_TRY(vary_threads_on_cards(plan, &setup, op, chart));
    KM_TRY(compare_with_library(plan, &setup, study));
    for (size_t op = 0; op < size->op_count; op++)
        KM_TRY(vary_threads_in_software(plan, &setup, op, study));
    return KM_SUCCESS;
}

// ---- Opening

// Each size has a cluster of its own, so that the small one's tables are small too.
static KM_RESULT measure_opening(const km_plan *plan, const shape *size, CK_FUNCTION_LIST *module, km_study *study) {
    KM_AUTO(km_trial_set) set = {0};
    km_curve *curve = km_study_curve(study, "Opening the module and signing by label");
    km_point *points[] = {km_curve_point(curve, FEW_KEYS, "%d keys", FEW_KEYS),
                          km_curve_point(curve, (double)size->many_keys, "%s", size->many_keys_label)};
    for (size_t i = 0; i < KM_COUNT(points); i++) {
        km_workload_spec spec = {.op = km_bench_op_named(ops[ECDSA]),
                                 .payload_bytes = KM_DEFAULT_PAYLOAD_BYTES,
                                 .keys = (size_t)points[i]->x};
        KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &set.testbeds[i]));
        KM_TRY(km_trial_set_add(&set, points[i], set.testbeds[i], &spec, 1));
        km_trial_use_pkcs11_openings(km_trial_set_last(&set), module);
    }

    km_status status = km_trials_run(plan, set.trials, set.count);
    km_metric cost = {
        "opening_cost",
        km_arena_printf(study->arena, "Time to open and sign: %s over %d", size->many_keys_label, FEW_KEYS),
        KM_UNIT_RATIO, KM_BETTER_LOWER};
    // The rates would include C_Finalize, whose fixed cost could hide a difference.
    km_study_ratio(study, &cost, 2, km_point_figure(points[1], &km_metric_p50),
                   km_point_figure(points[0], &km_metric_p50));
    km_chart_line(km_study_chart(study, curve->name, NULL), curve, &km_metric_p50, NULL);
    return status;
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    CK_FUNCTION_LIST *module = NULL;
    KM_TRY(km_bench_load_module(plan, &module));
    KM_TRY(km_program_require("softhsm2-util", "softhsm2"));

    const shape *size = plan->quick ? &quick : &full;
    km_study_note(study, "The cards are emulated, and take as long as the model of a Cryptech Alpha with blinding on.");
    if (size->speed_up > 1)
        km_study_note(study, "In this quick run the cards are %u times as fast as an Alpha.", size->speed_up);
    km_study_note(study, "SoftHSM signs inside the bench, on every core, with keys that it keeps in files. Keymill's "
                         "software keys are in one worker, which has one core.");
    KM_TRY(measure_signing(plan, size, module, study));
    return measure_opening(plan, size, module, study);
}

const km_experiment km_experiment_pkcs11 = {
    .id = "pkcs11",
    .title = "The PKCS#11 module",
    .about =
        "Threads sign without pause through the module, each in a session of its own. SoftHSM gets the same calls. "
        "Then one thread initializes the module, logs in, finds a random key by its label, signs and finalizes, "
        "again and again.",
    .run = run,
};
