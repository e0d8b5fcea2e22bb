// How RSA scales over nodes: network namespaces that the bench makes, or the hosts of an existing cluster.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

#include "bench/sweep/verdict.h"
#include "bench/testbed/drainer.h"
#include "bench/testbed/machine.h"

#define OP "rsa-oaep-decrypt"
enum { NAMESPACE_NODES = 4, IN_FLIGHT_A_WORKER = 32 };

static km_point *add_point(km_curve *curve, size_t nodes) {
    return km_curve_point(curve, (double)nodes, "%zu node%s", nodes, nodes > 1 ? "s" : "");
}

static KM_RESULT measure(km_trial_set *set, const km_plan *plan, km_curve *curve) {
    km_study *study = curve->study;
    km_plan longer = *plan;
    longer.round_us *= 2;
    km_status status = km_trials_run(&longer, set->trials, set->count);
    km_curve_add_scaling(curve, "Nodes");

    km_metric first = {"first_ops_per_second", curve->points->label, KM_UNIT_PER_SECOND, KM_BETTER_HIGHER};
    km_study_copy_finding(study, &first, km_point_figure(curve->points, &km_metric_throughput));
    KM_EACH(point, curve->points->next) {
        km_metric gain = {km_arena_printf(study->arena, "speed_up_%.0f", point->x),
                          km_arena_printf(study->arena, "%s over 1", point->label), KM_UNIT_RATIO, KM_BETTER_HIGHER};
        km_figure *finding = km_study_copy_finding(study, &gain, km_point_figure(point, &km_metric_speed_up));
        finding->marks = point->marks;
        finding->goal = point->marks ? 0 : 0.9 * point->x;
    }
    return status;
}

static KM_RESULT run_in_namespaces(const km_plan *plan, km_curve *curve) {
    KM_TRY(km_network_check());
    curve->study->marks = KM_MARK_ONE_HOST;
    km_study_note(curve->study,
                  "Each node is a network namespace with a coordinator and a worker on one core, and TLS on "
                  "every link. The nodes and the load generator share this host's %zu cores.",
                  km_machine_cores());
    KM_AUTO(km_trial_set) set = {0};
    KM_TRY(km_testbed_start(&(km_testbed_spec){0}, &set.testbeds[0]));
    KM_TRY(km_network_new(set.testbeds[0], NAMESPACE_NODES, &set.network));
    for (size_t nodes = 1; nodes <= NAMESPACE_NODES; nodes *= 2) {
        km_server_group_spec group = {.base = set.testbeds[0],
                                      .coordinators = nodes,
                                      .workers = nodes,
                                      .tls = true,
                                      .fips = plan->fips,
                                      .network = set.network};
        KM_TRY(km_server_group_start(&group, &set.testbeds[nodes]));
        km_point *point = add_point(curve, nodes);
        point->marks = nodes > km_machine_cores() ? KM_MARK_OVERSUBSCRIBED : 0;
        KM_TRY(km_trial_set_add_op(&set, point, set.testbeds[nodes], OP, IN_FLIGHT_A_WORKER * nodes));
    }
    km_status status = measure(&set, plan, curve);
    km_curve_judge(curve);
    return status;
}

static KM_RESULT keep_nodes(const km_trial *trial) {
    return km_drainer_set_serving(trial->context, (size_t)trial->point->x);
}

static KM_RESULT run_on_existing(const km_plan *plan, km_curve *curve) {
    KM_AUTO(km_trial_set) set = {0};
    KM_AUTO(km_drainer) drainer = {0};
    KM_TRY(km_testbed_attach(&set.testbeds[0]));
    KM_TRY(km_drainer_open(set.testbeds[0], &drainer));
    km_study_note(
        curve->study, "%s",
        plan->drain
            ? "The smaller sizes drained the other nodes' workers. Every coordinator served throughout, and drained "
              "workers count as idle."
            : "The cluster was measured as it stands. With --drain, the bench also measures it with fewer nodes.");

    size_t workers = km_testbed_count(set.testbeds[0], KM_SERVER_WORKER);
    for (size_t nodes = plan->drain ? 1 : drainer.count;; nodes = KM_MIN(2 * nodes, drainer.count)) {
        size_t in_flight = KM_MIN(IN_FLIGHT_A_WORKER * workers * nodes / drainer.count, KM_MAX_IN_FLIGHT);
        KM_TRY(km_trial_set_add_op(&set, add_point(curve, nodes), set.testbeds[0], OP, in_flight));
        km_trial_set_last(&set)->before = keep_nodes;
        km_trial_set_last(&set)->context = &drainer;
        if (nodes == drainer.count)
            return measure(&set, plan, curve);
    }
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    km_curve *curve = km_study_curve(study, km_bench_op_named(OP)->title);
    return plan->existing ? run_on_existing(plan, curve) : run_in_namespaces(plan, curve);
}

const km_experiment km_experiment_nodes = {
    .id = "nodes",
    .title = "Nodes",
    .about = "RSA-2048 decryptions through libkeymill, as the cluster grows from one node.",
    .takes_existing = true,
    .run = run,
};
