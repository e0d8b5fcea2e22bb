// Judging one run against another.
#pragma once

#include "bench/results/results.h"
#include "common/base/buffer.h"

typedef struct {
    size_t compared, regressions, improvements;
    size_t missing; // Figures of the old run that the new one lacks, or has too few rounds of.
} km_comparison;

// A figure has changed when the two intervals lie further apart than `tolerance`, a share. Where the bare OpenSSL loop
// of a study moved the same way, that much is put down to the machine. Errors where there were none are a regression.
// Appends a line for each change.
km_comparison km_results_compare(const km_results *old, const km_results *new, double tolerance, km_buffer *out);
