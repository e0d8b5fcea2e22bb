// Eight nodes against one, where each node's work is done by an emulated card. A card sleeps rather than computes, so
// this shows on a small machine whether dispatch over TLS between nodes scales.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

#include <signal.h>

#include "bench/process/progress.h"
#include "common/crypto/card_id.h"

// The one node and the eight have cards of their own, since one worker owns a card.
enum { NODES = 8, CARDS = 1 + NODES, IN_FLIGHT_A_NODE = 4, ROUND_FACTOR = 3, QUICK_SPEED_UP = 4 };

// Makes the key, lets the cluster copy it to every card, and then ends the workers that `dev up` gave the cards.
static KM_RESULT ready_cards(km_testbed *base, const km_workload_spec *spec) {
    km_progress_say("copying the key to every card");
    KM_AUTO_PTR(km_workload) workload = NULL;
    KM_TRY(km_workload_prepare(base->client, spec, &workload));
    KM_TRY(km_testbed_await_cards(base, CARDS));
    Pb__GetClusterStatusResponse *status = NULL;
    KM_TRY(km_testbed_status(base, &base->arena, &status));
    for (size_t i = 0; i < status->n_workers; i++)
        if (strcmp(status->workers[i]->backend, spec->backend) == 0 && status->workers[i]->pid > 0)
            kill((pid_t)status->workers[i]->pid, SIGTERM);
    return km_testbed_await_cards(base, 0);
}

static KM_RESULT start_nodes(km_trial_set *set, size_t first_card, size_t nodes, km_testbed **out) {
    km_testbed *base = set->testbeds[0];
    const char *words[NODES][4];
    const char *const *arguments[NODES];
    for (size_t i = 0; i < nodes; i++) {
        words[i][0] = "--backend=cryptech";
        words[i][1] = km_arena_printf(&base->arena, "--card-socket=%s/run/card-%zu.sock", base->dir, first_card + i);
        words[i][2] = km_arena_printf(&base->arena, "--card-pin-file=%s/cards/pin", base->dir);
        words[i][3] = NULL;
        arguments[i] = words[i];
    }
    km_server_group_spec group = {.base = base,
                                  .coordinators = nodes,
                                  .workers = nodes,
                                  .tls = true,
                                  .network = set->network,
                                  .card_arguments = arguments};
    return km_server_group_start(&group, out);
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    static const km_metric linear = {"share_of_linear", "8 nodes, against 8 times 1 node", KM_UNIT_SHARE,
                                     KM_BETTER_HIGHER};
    KM_TRY(km_network_check());
    KM_AUTO(km_buffer) emulator = {0};
    if (!strchr(km_program_sibling("keymill-card-emulator", &emulator), '/'))
        return km_fail(KM_UNSUPPORTED, "keymill-card-emulator is not beside keymill-bench");

    int speed_up = plan->quick ? QUICK_SPEED_UP : 1;
    if (plan->quick)
        km_study_note(study,
                      "The cards ran %d times as fast as their model, so that a short round holds enough signatures.",
                      speed_up);

    KM_AUTO(km_trial_set) set = {0};
    km_testbed_spec base = {.arguments = KM_WORDS(km_arena_printf(study->arena, "--emulated-cards=%d", CARDS),
                                                  "--card-arg=--blinding=on",
                                                  km_arena_printf(study->arena, "--card-arg=--speed-up=%d", speed_up))};
    KM_TRY(km_testbed_start(&base, &set.testbeds[0]));
    km_workload_spec spec = {
        .op = km_bench_op_named("rsa-sign"), .payload_bytes = KM_DEFAULT_PAYLOAD_BYTES, .backend = KM_CRYPTECH_BACKEND};
    KM_TRY(ready_cards(set.testbeds[0], &spec));
    KM_TRY(km_network_new(set.testbeds[0], NODES, &set.network));
    KM_TRY(start_nodes(&set, 1, 1, &set.testbeds[1]));
    KM_TRY(start_nodes(&set, 2, NODES, &set.testbeds[2]));

    km_curve *curve = km_study_curve(study, spec.op->title);
    km_point *one = km_curve_point(curve, 1, "1 node"), *eight = km_curve_point(curve, NODES, "%d nodes", NODES);
    KM_TRY(km_trial_set_add(&set, one, set.testbeds[1], &spec, IN_FLIGHT_A_NODE));
    KM_TRY(km_trial_set_add(&set, eight, set.testbeds[2], &spec, (size_t)IN_FLIGHT_A_NODE * NODES));

    km_plan longer = *plan;
    longer.round_us *= ROUND_FACTOR;
    km_status status = km_trials_run(&longer, set.trials, set.count);
    km_curve_add_scaling(curve, "Nodes");
    km_study_ratio(study, &linear, 0.9, km_point_figure(eight, &km_metric_throughput),
                   km_point_figure(eight, &km_metric_ideal));
    return status;
}

const km_experiment km_experiment_card_nodes = {
    .id = "card-nodes",
    .title = "Nodes of cards",
    .about =
        "RSA-2048 signatures on nodes that are network namespaces, each with a coordinator, a worker and an emulated "
        "card, and TLS on every link.",
    .marks = KM_MARK_EMULATED | KM_MARK_ONE_HOST,
    .run = run,
};
