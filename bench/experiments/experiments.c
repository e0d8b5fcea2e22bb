// The table of experiments, in the order in which they run.
#include "bench/experiments/experiment.h"

const km_experiment *const km_experiments[] = {
    NULL,
};
