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

void km_tally_start(km_tally *tally, int64_t duration_us, size_t payload_bytes, km_load_result *result) {
    memset(result, 0, sizeof *result);
    size_t limit = KM_MIN(KM_MAX(SAMPLED_BYTES / (payload_bytes + 1), MIN_SAMPLES), KM_MAX_SAMPLES);
    *tally = (km_tally){
        .result = result,
        .sample_limit = limit,
        .sample_every_ns = duration_us * 1000 / (int64_t)limit,
        .start_cpu_us = km_clock_us(CLOCK_PROCESS_CPUTIME_ID),
        .start_ns = km_now_ns(),
    };
}

void km_tally_errors(km_tally *tally, uint64_t count, const km_status *why) {
    if (count > 0 && __atomic_fetch_add(&tally->result->errors, count, __ATOMIC_RELAXED) == 0)
        tally->result->first_error = *why;
}

void km_tally_wrong_reply(km_tally *tally) {
    km_tally_errors(tally, 1, &wrong_reply);
}

void km_tally_sample(km_tally *tally, int64_t now_ns, const km_case *sent, km_span output) {
    int64_t due = tally->next_sample_ns;
    if (now_ns < due || !atomic_compare_exchange_strong(&tally->next_sample_ns, &due, now_ns + tally->sample_every_ns))
        return;
    size_t place = tally->sample_count++;
    if (place < tally->sample_limit)
        tally->samples[place] = (km_sample){sent, km_secret_copy(output)};
}

void km_tally_finish(km_tally *tally, const km_workload *workload) {
    tally->result->seconds = (double)(km_now_ns() - tally->start_ns) / 1e9;
    tally->result->cpu_seconds = (double)(km_clock_us(CLOCK_PROCESS_CPUTIME_ID) - tally->start_cpu_us) / 1e6;
    tally->result->ops = km_histogram_total(&tally->result->latency);
    tally->sample_count = KM_MIN(tally->sample_count, tally->sample_limit);

    uint64_t wrong = 0;
    km_status check = km_workload_check(workload, tally->samples, tally->sample_count, &wrong);
    tally->result->ops -= wrong;
    km_tally_errors(tally, wrong, &wrong_reply);
    if (check.code != KM_OK) {
        km_status unchecked = km_fail(check.code, "cannot check the replies: %s", check.message);
        km_tally_errors(tally, 1, &unchecked);
    }
    for (size_t i = 0; i < tally->sample_count; i++)
        km_secret_free(&tally->samples[i].output);
}
