// results.json, as docs/formats/bench-results.md describes it.
#pragma once

#include "bench/results/results.h"
#include "common/base/buffer.h"

#define KM_RESULTS_FORMAT "keymill-bench-results"
enum { KM_RESULTS_VERSION = 1, KM_MAX_ID_BYTES = 64 };

void km_results_to_json(const km_results *results, km_buffer *out);
// `results` starts as {0}, and is freed by the caller whatever happens. `what` names the text in an error.
KM_RESULT km_results_from_json(km_span text, const char *what, km_results *results);
// The same for a file, or for the results.json in a folder.
KM_RESULT km_results_load(const char *path, km_results *results);
