// What the workers' seccomp filter costs.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

static KM_RESULT check_sandboxed(km_rig *rig, bool wanted) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusResponse *status = NULL;
    KM_TRY(km_rig_status(rig, &arena, &status));
    if (status->n_workers == 0 || (bool)status->workers[0]->sandboxed != wanted)
        return km_fail(KM_UNSUPPORTED, "the worker's sandbox cannot be turned %s here", wanted ? "on" : "off");
    return KM_SUCCESS;
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_AUTO(km_contest) contest = {0};
    km_rig_spec open = {.fips = plan->fips, .arguments = KM_WORDS("--worker-arg=--no-sandbox")};
    KM_TRY(km_rig_start(&open, &contest.rigs[0]));
    KM_TRY(km_rig_start(&(km_rig_spec){.fips = plan->fips}, &contest.rigs[1]));
    KM_TRY(check_sandboxed(contest.rigs[0], false));
    KM_TRY(check_sandboxed(contest.rigs[1], true));
    km_feature feature = {contest.rigs[0], contest.rigs[1], "No sandbox", "Sandboxed", .goal = 0.97};
    return km_contest_price(&contest, plan, study, &feature);
}

const km_experiment km_experiment_sandbox = {
    .id = "sandbox",
    .title = "Sandbox",
    .about = "One worker under its seccomp allow-list, against one without it.",
    .run = run,
};
