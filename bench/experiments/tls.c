// What TLS on both links costs.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_AUTO(km_trial_set) set = {0};
    KM_TRY(km_testbed_start(&(km_testbed_spec){0}, &set.testbeds[0]));
    km_server_group_spec group = {.base = set.testbeds[0], .coordinators = 1, .workers = 1, .fips = plan->fips};
    KM_TRY(km_server_group_start(&group, &set.testbeds[1]));
    group.tls = true;
    KM_TRY(km_server_group_start(&group, &set.testbeds[2]));
    km_protection protection = {.without = set.testbeds[1],
                                .with = set.testbeds[2],
                                .without_label = "Plain",
                                .with_label = "TLS 1.3 on both links"};
    return km_trial_set_measure_overhead(&set, plan, study, &protection);
}

const km_experiment km_experiment_tls = {
    .id = "tls",
    .title = "TLS",
    .about =
        "TLS from the client and mutual TLS from the worker, against plain TCP and a Unix socket, all on loopback.",
    .run = run,
};
