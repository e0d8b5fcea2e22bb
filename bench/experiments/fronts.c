// The three fronts side by side.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

enum { IN_FLIGHT = 64 };

static const struct {
    const char *id, *label, *address_variable;
    const km_protocol *protocol;
} fronts[] = {
    {"nng", "libkeymill", NULL, NULL},
    {"grpc", "gRPC", "KEYMILL_GRPC_ADDR", &km_grpc_protocol},
    {"transit", "Transit over HTTP", "VAULT_ADDR", &km_transit_protocol},
};

static KM_RESULT add_curve(km_contest *contest, km_study *study, const char *op, size_t in_flight) {
    km_rig *rig = contest->rigs[0];
    km_curve *curve = km_study_curve(
        study, km_arena_printf(study->arena, "%s, %zu in flight", km_bench_op_named(op)->title, in_flight));
    for (size_t i = 0; i < KM_COUNT(fronts); i++) {
        KM_TRY(km_contest_add_op(contest, km_curve_point(curve, (double)i, "%s", fronts[i].label), rig, op, in_flight));
        if (fronts[i].protocol)
            km_trial_use_front(km_contest_last(contest),
                               (km_endpoint){fronts[i].protocol, km_rig_variable(rig, fronts[i].address_variable),
                                             km_rig_variable(rig, "KEYMILL_TOKEN")});
    }
    return KM_SUCCESS;
}

static void quote(km_study *study, const km_trial *trials, const km_metric *metric, const char *words) {
    for (size_t i = 0; i < KM_COUNT(fronts); i++) {
        km_metric finding = *metric;
        finding.name = km_arena_printf(study->arena, "%s_%s", fronts[i].id, metric->name);
        finding.label = km_arena_printf(study->arena, "%s: %s", fronts[i].label, words);
        km_study_quote(study, &finding, km_point_figure(trials[i].point, metric));
    }
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_AUTO(km_contest) contest = {0};
    KM_TRY(km_rig_start(&(km_rig_spec){.fips = plan->fips}, &contest.rigs[0]));
    KM_TRY(add_curve(&contest, study, "aes-gcm-encrypt", IN_FLIGHT));
    KM_TRY(add_curve(&contest, study, "aes-gcm-encrypt", 1));
    KM_TRY(add_curve(&contest, study, "ecdsa-sign", IN_FLIGHT));
    km_status status = km_trials_run(plan, contest.trials, contest.count);
    quote(study, contest.trials, &km_metric_throughput, "AES at 64 in flight");
    quote(study, contest.trials + KM_COUNT(fronts), &km_metric_p50, "median AES latency at 1 in flight");
    km_study_add_bars(study, km_metric_throughput.label, &km_metric_throughput);
    km_study_add_bars(study, km_metric_per_cpu_second.label, &km_metric_per_cpu_second);
    km_study_add_bars(study, km_metric_p50.label, &km_metric_p50);
    return status;
}

const km_experiment km_experiment_fronts = {
    .id = "fronts",
    .title = "Fronts",
    .about = "One operation a call on one worker, through libkeymill, unary gRPC (16 streams a connection) and Transit "
             "(one request a connection).",
    .run = run,
};
