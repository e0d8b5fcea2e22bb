// What `sweep` and `experiment` share: their options, and how a run begins and ends.
#pragma once

#include "bench/commands/commands.h"
#include "bench/trials/trial.h"

extern const km_option km_measuring_options[];

// `quick_round_us` is the length of a round under --quick, unless --seconds is given.
km_plan km_measuring_plan(const km_options *options, int64_t quick_round_us);
// Checks the output folder, and records the facts of the run.
KM_RESULT km_measuring_begin(const km_options *options, const km_plan *plan, int argc, char **argv,
                             km_results *results);
// Writes the report of whatever was measured, prints the summary, and returns the exit status.
int km_measuring_end(const km_options *options, km_results *results, km_status outcome);
