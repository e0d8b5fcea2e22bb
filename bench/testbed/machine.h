// The machine that the bench runs on.
#pragma once

#include "bench/results/results.h"

// The cores that this process may use.
size_t km_machine_cores(void);
// The number of the nth of them. An n past the last wraps around.
int km_machine_core(size_t n);
// The time for which those cores have been idle, summed.
double km_machine_idle_seconds(void);
// Records the machine, the versions, the commit and the command. argv starts at the command's name.
void km_machine_describe(km_results *results, int argc, char **argv);
