// keymill-bench's commands. Each takes the words from its own name on, and returns the exit status.
#pragma once

#include "common/options/options.h"

enum { KM_EXIT_DONE, KM_EXIT_FAILED, KM_EXIT_USAGE };
enum { KM_MAX_BENCH_RATE = 100000000 };

int km_bench_load_command(int argc, char **argv);
int km_bench_sweep_command(int argc, char **argv);
int km_bench_experiment_command(int argc, char **argv);
int km_bench_size_command(int argc, char **argv);
int km_bench_report_command(int argc, char **argv);
int km_bench_compare_command(int argc, char **argv);

// Prints the failure, and returns `exit_status`.
int km_bench_print_failure(km_status status, int exit_status);
// An option of the kind TEXT that holds a positive number, which may have a fraction.
KM_RESULT km_bench_positive_option(const km_options *options, const char *name, double max, double *out);
