// The load generator, on libkeymill's public asynchronous interface: one operation a call.
#pragma once

#include "bench/load/recorder.h"

enum { KM_MAX_IN_FLIGHT = 65536, KM_OPEN_LOOP_IN_FLIGHT = 4096 };
// Where the bench chooses the number of calls in flight, large payloads get fewer.
enum { KM_MAX_BYTES_IN_FLIGHT = 8 << 20 };

typedef struct {
    size_t in_flight; // With a rate, the most that may be in flight.
    // 0 is a closed loop: each reply sends the next call. Otherwise calls are due at this rate a second, whatever the
    // replies do, and latency counts from when a call was due.
    double rate;
    int64_t duration_us;
    const atomic_bool *stop; // Ends a closed loop early, once it is set. May be NULL.
    // The calls in flight are dealt out over these, each of which is a connection. With none, the workload's is used.
    km_client *const *clients;
    size_t client_count;
} km_load_spec;

// Blocks until the last reply. An interrupt ends it early. Failed calls and wrong replies are counted in the result.
void km_load_run(const km_workload *workload, const km_load_spec *spec, km_load_result *result);
