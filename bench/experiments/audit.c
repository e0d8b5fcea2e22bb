// What an audit record for each data operation costs.
#include "bench/experiments/experiment.h"
#include "bench/experiments/trial_set.h"

static KM_RESULT run(const km_plan *plan, km_study *study) {
    KM_AUTO(km_contest) contest = {0};
    KM_TRY(km_rig_start(&(km_rig_spec){.fips = plan->fips}, &contest.rigs[0]));
    // Refusing rather than counting the loss means that every call that is counted has its record.
    km_rig_spec audited = {
        .fips = plan->fips, .audit = true, .arguments = KM_WORDS("--coordinator-arg=--audit-overflow=refuse")};
    KM_TRY(km_rig_start(&audited, &contest.rigs[1]));
    km_feature feature = {contest.rigs[0], contest.rigs[1], "Changes audited", "Every call audited", .goal = 0};
    return km_contest_price(&contest, plan, study, &feature);
}

const km_experiment km_experiment_audit = {
    .id = "audit",
    .title = "Audit of every call",
    .about = "A coordinator that writes a chained, compressed record for each data operation, against the default.",
    .run = run,
};
