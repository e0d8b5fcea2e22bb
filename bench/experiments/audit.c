// What an audit record for each data operation costs.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_AUTO(km_trial_set) set = {0};
    KM_TRY(km_testbed_start(&(km_testbed_spec){.fips = plan->fips}, &set.testbeds[0]));
    // Refusing rather than counting the loss means that every call that is counted has its record.
    km_testbed_spec audited = {
        .fips = plan->fips, .audit = true, .arguments = KM_WORDS("--coordinator-arg=--audit-overflow=refuse")};
    KM_TRY(km_testbed_start(&audited, &set.testbeds[1]));
    km_protection protection = {.without = set.testbeds[0],
                                .with = set.testbeds[1],
                                .without_label = "Changes audited",
                                .with_label = "Every call audited"};
    return km_trial_set_measure_overhead(&set, plan, study, &protection);
}

const km_experiment km_experiment_audit = {
    .id = "audit",
    .title = "Audit of every call",
    .about = "A coordinator that writes a chained, compressed record for each data operation, against the default.",
    .run = run,
};
