// Records the replies, errors and latencies of a run of load, whichever front it went through. Any thread may record,
// without a lock. Call km_recorder_finish, and read the result, only after they have all stopped.
#pragma once

#include <stdatomic.h>

#include "bench/load/workload.h"
#include "bench/stats/histogram.h"

enum { KM_MAX_SAMPLES = 64 };

typedef struct {
    uint64_t ops; // Correct replies.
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
} km_recorder;

int64_t km_now_ns(void);

// Clears the result and starts the clocks. Samples are spread evenly over the duration.
void km_recorder_start(km_recorder *recorder, int64_t duration_us, size_t payload_bytes, km_load_result *result);
void km_recorder_errors(km_recorder *recorder, uint64_t count, const km_status *why);
void km_recorder_wrong_reply(km_recorder *recorder);
// Keeps a copy of the reply, unless another thread has just kept one.
void km_recorder_sample(km_recorder *recorder, int64_t now_ns, const km_load_case *sent, km_span output);

// If it does not, km_recorder_reply will not look at the output either, given the same time.
static inline bool km_recorder_wants_sample(km_recorder *recorder, int64_t now_ns) {
    return now_ns >= atomic_load_explicit(&recorder->next_sample_ns, memory_order_relaxed);
}

static inline void km_recorder_reply(km_recorder *recorder, int64_t sent_ns, int64_t now_ns, const km_load_case *sent,
                                     km_span output) {
    km_histogram_record(&recorder->result->latency, (uint64_t)KM_MAX(now_ns - sent_ns, 0));
    if (km_recorder_wants_sample(recorder, now_ns))
        km_recorder_sample(recorder, now_ns, sent, output);
}

// Stops the clocks, and has the workload check the samples.
void km_recorder_finish(km_recorder *recorder, const km_workload *workload);
