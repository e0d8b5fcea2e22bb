// What a cluster makes of slow cards: one card under more and more clients, and then a group that grows to 64 cards.
#include "bench/experiments/experiment.h"
#include "common/base/clock.h"
#include "common/crypto/card_id.h"

enum { CALLS_PER_CARD = 4, MAX_CLIENT_COUNTS = 8 };

// Lists end with 0.
typedef struct {
    size_t clients[MAX_CLIENT_COUNTS], cards[8];
    int64_t round_us; // Long enough that the end of a round, when some cards are idle, hardly counts.
    unsigned speed_up;
} shape;

static const shape full = {
    .clients = {1, 2, 4, 8, 16}, .cards = {1, 2, 4, 8, 16, 32, 64}, .round_us = 6 * KM_US_PER_SECOND, .speed_up = 1};
static const shape quick = {.clients = {2, 8}, .cards = {1, 4}, .round_us = KM_US_PER_SECOND, .speed_up = 5};

// The new cards are enrolled, and get the key as any card that joins later does.
static KM_RESULT grow(km_testbed *testbed, size_t cards) {
    KM_AUTO(km_buffer) kmsctl = {0};
    KM_TRY(km_child_run(KM_WORDS(km_program_sibling("kmsctl", &kmsctl), "dev", "up", "--dir", testbed->dir,
                                 km_arena_printf(&testbed->arena, "--emulated-cards=%zu", cards)),
                        NULL));
    return km_testbed_await_cards(testbed, cards);
}

static KM_RESULT vary_clients(const km_plan *plan, const shape *size, const km_workload *workload, km_study *study) {
    static const km_metric kept = {"most_clients_over_two", "One card: the most clients against two", KM_UNIT_SHARE,
                                   KM_BETTER_HIGHER};
    km_curve *curve = km_study_curve(study, "One card");
    km_trial trials[MAX_CLIENT_COUNTS];
    const km_point *two = NULL, *last = NULL;
    size_t count = 0;
    for (const size_t *clients = size->clients; *clients; clients++) {
        km_point *point = km_curve_point(curve, (double)*clients, "%zu client%s", *clients, *clients > 1 ? "s" : "");
        trials[count++] = (km_trial){
            .point = point, .workload = workload, .load = {.in_flight = *clients, .duration_us = size->round_us}};
        if (*clients == 2)
            two = point;
        last = point;
    }
    KM_TRY(km_trials_run(plan, trials, count));
    km_study_ratio(study, &kept, 0.98, km_point_figure(last, &km_metric_throughput),
                   km_point_figure(two, &km_metric_throughput));
    km_chart_line(km_study_chart(study, "One card behind Keymill", "Clients"), curve, &km_metric_throughput, NULL);
    return KM_SUCCESS;
}

static KM_RESULT vary_cards(const km_plan *plan, const shape *size, km_testbed *testbed, const km_workload *workload,
                            km_study *study) {
    km_curve *curve = km_study_curve(study, "A group of cards");
    km_point *point = NULL;
    for (const size_t *cards = size->cards; *cards; cards++) {
        KM_TRY(grow(testbed, *cards));
        point = km_curve_point(curve, (double)*cards, "%zu card%s", *cards, *cards > 1 ? "s" : "");
        km_trial trial = {.point = point,
                          .workload = workload,
                          .load = {.in_flight = CALLS_PER_CARD * *cards, .duration_us = size->round_us}};
        KM_TRY(km_trials_run(plan, &trial, 1));
    }
    km_curve_add_scaling(curve, "Cards");
    if (point) {
        km_metric share = {"share_of_linear",
                           km_arena_printf(study->arena, "%s against %.0f times one", point->label, point->x),
                           KM_UNIT_SHARE, KM_BETTER_HIGHER};
        km_study_ratio(study, &share, 0.9, km_point_figure(point, &km_metric_throughput),
                       km_point_figure(point, &km_metric_ideal));
    }
    return KM_SUCCESS;
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    const shape *size = plan->quick ? &quick : &full;
    if (size->speed_up > 1)
        km_study_note(study, "In this quick run the cards are %u times as fast as an Alpha.", size->speed_up);
    const char *speed_up = km_arena_printf(study->arena, "--card-arg=--speed-up=%u", size->speed_up);
    KM_AUTO_PTR(km_testbed) testbed = NULL;
    KM_TRY(km_testbed_start(
        &(km_testbed_spec){.arguments = KM_WORDS("--emulated-cards=1", "--card-arg=--blinding=on", speed_up)},
        &testbed));
    KM_AUTO_PTR(km_workload) workload = NULL;
    km_workload_spec spec = {
        .op = km_bench_op_named("rsa-sign"), .payload_bytes = KM_DEFAULT_PAYLOAD_BYTES, .backend = KM_CRYPTECH_BACKEND};
    KM_TRY(km_workload_prepare(testbed->client, &spec, &workload));
    KM_TRY(vary_clients(plan, size, workload, study));
    return vary_cards(plan, size, testbed, workload, study);
}

const km_experiment km_experiment_cards = {
    .id = "cards",
    .title = "More clients and more cards",
    .about = "RSA-2048 signatures with one key, through a coordinator and a worker for each card. The cards are "
             "emulated, and take as long as the model of a Cryptech Alpha with blinding on.",
    .marks = KM_MARK_MODELLED | KM_MARK_EMULATED,
    .run = run,
};
