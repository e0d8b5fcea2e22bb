// What TLS on both links costs.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_AUTO(km_contest) contest = {0};
    KM_TRY(km_rig_start(&(km_rig_spec){0}, &contest.rigs[0]));
    km_site_spec site = {.base = contest.rigs[0], .coordinators = 1, .workers = 1, .fips = plan->fips};
    KM_TRY(km_site_start(&site, &contest.rigs[1]));
    site.tls = true;
    KM_TRY(km_site_start(&site, &contest.rigs[2]));
    km_feature feature = {contest.rigs[1], contest.rigs[2], "Plain", "TLS 1.3 on both links", .goal = 0};
    return km_contest_price(&contest, plan, study, &feature);
}

const km_experiment km_experiment_tls = {
    .id = "tls",
    .title = "TLS",
    .about =
        "TLS from the client and mutual TLS from the worker, against plain TCP and a Unix socket, all on loopback.",
    .run = run,
};
