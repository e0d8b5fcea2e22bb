// The answer of `keymill-bench size`, for people and for scripts.
#pragma once

#include "bench/sizing/measure.h"

// `results` gives the facts of the machine, and whether it was noisy.
void km_sizing_to_text(const km_sizing_question *question, const km_sizing_answer *answer, const km_results *results,
                       km_buffer *out);
void km_sizing_to_json(const km_sizing_question *question, const km_sizing_answer *answer, const km_results *results,
                       km_buffer *out);
