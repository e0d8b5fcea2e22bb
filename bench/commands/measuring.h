// What the commands that start clusters share: their options, and how a run begins and ends.
#pragma once

#include "bench/commands/commands.h"
#include "bench/trials/trial.h"

// Rounds and FIPS mode. `quick_round_us` is the length of a round under --quick, unless --seconds is given.
extern const km_option km_plan_options[];
km_plan km_plan_read(const km_options *options, int64_t quick_round_us);
// Records the facts of the run.
KM_RESULT km_plan_begin(const km_plan *plan, int argc, char **argv, km_results *results);
// Fails if a call did, or a reply was wrong.
KM_RESULT km_measuring_check_no_errors(const km_results *results);
// Prints a failure, and returns the exit status.
int km_measuring_exit_status(km_status outcome);

// A command that writes a report has these options too, and calls the functions below in place of those above.
extern const km_option km_measuring_options[];
km_plan km_measuring_plan(const km_options *options, int64_t quick_round_us);
// Checks the output folder, and records the facts of the run.
KM_RESULT km_measuring_begin(const km_options *options, const km_plan *plan, int argc, char **argv,
                             km_results *results);
// Writes the report of whatever was measured, prints the summary, and returns the exit status.
int km_measuring_end(const km_options *options, km_results *results, km_status outcome);
