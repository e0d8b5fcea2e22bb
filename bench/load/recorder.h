// What a run of load saw, whichever front it went through. Any thread may count; read it once they have stopped.
#pragma once

#include <stdatomic.h>

#include "bench/load/workload.h"
#include "bench/stats/histogram.h"

enum { KM_MAX_SAMPLES = 64 };

typedef struct {
    uint64_t ops; // Right replies.
    uint64_t errors;
    km_status first_error;
    double seconds;     // From the first call to the last reply.
    double cpu_seconds; // Of the generator.
    km_histogram latency;
} km_load_result;

typedef struct {
    km_load_result *result;
    int64_t start_ns, start_cpu_us;
    int64_t sample_every_ns;
    _Atomic int64_t next_sample_ns;
    size_t sample_limit;
    atomic_size_t sample_count;
    km_sample samples[KM_MAX_SAMPLES];
} km_tally;

int64_t km_now_ns(void);

// Clears the result and starts the clocks. Samples are spread evenly over the duration.
void km_tally_start(km_tally *tally, int64_t duration_us, size_t payload_bytes, km_load_result *result);
void km_tally_errors(km_tally *tally, uint64_t count, const km_status *why);
void km_tally_wrong_reply(km_tally *tally);
// Keeps a copy of the reply, unless another thread has just kept one.
void km_tally_sample(km_tally *tally, int64_t now_ns, const km_case *sent, km_span output);

static inline void km_tally_reply(km_tally *tally, int64_t sent_ns, int64_t now_ns, const km_case *sent,
                                  km_span output) {
    km_histogram_record(&tally->result->latency, (uint64_t)KM_MAX(now_ns - sent_ns, 0));
    if (now_ns >= atomic_load_explicit(&tally->next_sample_ns, memory_order_relaxed))
        km_tally_sample(tally, now_ns, sent, output);
}

// Stops the clocks, and has the workload check the samples.
void km_tally_finish(km_tally *tally, const km_workload *workload);
