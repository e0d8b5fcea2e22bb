// What the workers' seccomp filter costs.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

static KM_RESULT check_sandboxed(km_testbed *testbed, bool wanted) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusResponse *status = NULL;
    KM_TRY(km_testbed_status(testbed, &arena, &status));
    if (status->n_workers == 0 || (bool)status->workers[0]->sandboxed != wanted)
        return km_fail(KM_UNSUPPORTED, "the worker's sandbox cannot be turned %s here", wanted ? "on" : "off");
    return KM_SUCCESS;
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_AUTO(km_trial_set) set = {0};
    km_testbed_spec open = {.fips = plan->fips, .arguments = KM_WORDS("--worker-arg=--no-sandbox")};
    KM_TRY(km_testbed_start(&open, &set.testbeds[0]));
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &set.testbeds[1]));
    KM_TRY(check_sandboxed(set.testbeds[0], false));
    KM_TRY(check_sandboxed(set.testbeds[1], true));
    km_protection protection = {.without = set.testbeds[0],
                                .with = set.testbeds[1],
                                .without_label = "No sandbox",
                                .with_label = "Sandboxed",
                                .goal = 0.97};
    return km_trial_set_measure_overhead(&set, plan, study, &protection);
}

const km_experiment km_experiment_sandbox = {
    .id = "sandbox",
    .title = "Sandbox",
    .about = "One worker under its seccomp allow-list, against one without it.",
    .run = run,
};
