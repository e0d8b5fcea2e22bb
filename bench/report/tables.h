// The results as plain tables.
#pragma once

#include "bench/results/results.h"
#include "common/base/buffer.h"

// A row for each figure of each point, and for each finding.
void km_results_to_csv(const km_results *results, km_buffer *out);
// The findings, and what was not run.
void km_results_to_markdown(const km_results *results, km_buffer *out);
