// Counting replies, errors and samples.
#include "bench/load/recorder.h"

#include "common/base/clock.h"
#include "common/base/memory.h"

// Checking a ciphertext costs the servers as much as making it did, so large payloads get fewer samples.
enum { SAMPLED_BYTES = 1 << 20, MIN_SAMPLES = 2 };

static const km_status wrong_reply = {KM_DATA_LOSS, "a reply was wrong: it does not match what was sent"};

int64_t km_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * KM_US_PER_SECOND * 1000 + now.tv_nsec;
}

void km_recorder_start(km_recorder *recorder, int64_t duration_us, size_t payload_bytes, km_load_result *result) {
    memset(result, 0, sizeof *result);
    size_t limit = KM_MIN(KM_MAX(SAMPLED_BYTES / (payload_bytes + 1), MIN_SAMPLES), KM_MAX_SAMPLES);
    *recorder = (km_recorder){
        .result = result,
        .sample_limit = limit,
        .sample_every_ns = duration_us * 1000 / (int64_t)limit,
        .start_cpu_us = km_clock_us(CLOCK_PROCESS_CPUTIME_ID),
        .start_ns = km_now_ns(),
    };
}

void km_recorder_errors(km_recorder *recorder, uint64_t count, const km_status *why) {
    if (count == 0)
        return;
    // Only the thread that finds the count at 0 writes first_error.
    uint64_t before = __atomic_fetch_add(&recorder->result->errors, count, __ATOMIC_RELAXED);
    if (before == 0)
        recorder->result->first_error = *why;
}

void km_recorder_wrong_reply(km_recorder *recorder) {
    km_recorder_errors(recorder, 1, &wrong_reply);
}

void km_recorder_sample(km_recorder *recorder, int64_t now_ns, const km_load_case *sent, km_span output) {
    // Of the threads that find a sample due, the one that moves the due time on takes it.
    int64_t due = recorder->next_sample_ns;
    if (now_ns < due ||
        !atomic_compare_exchange_strong(&recorder->next_sample_ns, &due, now_ns + recorder->sample_every_ns))
        return;
    size_t place = recorder->sample_count++;
    if (place < recorder->sample_limit)
        recorder->samples[place] = (km_sample){sent, km_secret_copy(output)};
}

void km_recorder_finish(km_recorder *recorder, const km_workload *workload) {
    recorder->result->seconds = (double)(km_now_ns() - recorder->start_ns) / 1e9;
    recorder->result->cpu_seconds = (double)(km_clock_us(CLOCK_PROCESS_CPUTIME_ID) - recorder->start_cpu_us) / 1e6;
    recorder->result->ops = km_histogram_total(&recorder->result->latency);
    recorder->sample_count = KM_MIN(recorder->sample_count, recorder->sample_limit);

    uint64_t wrong = 0;
    km_status check = km_workload_check(workload, recorder->samples, recorder->sample_count, &wrong);
    recorder->result->ops -= wrong;
    km_recorder_errors(recorder, wrong, &wrong_reply);
    if (check.code != KM_OK) {
        km_status unchecked = km_fail(check.code, "cannot check the replies: %s", check.message);
        km_recorder_errors(recorder, 1, &unchecked);
    }
    for (size_t i = 0; i < recorder->sample_count; i++)
        km_secret_free(&recorder->samples[i].output);
}
