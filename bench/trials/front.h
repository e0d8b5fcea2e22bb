// Sending a trial's calls through one of the coordinator's fronts.
#pragma once

#include "bench/load/connections.h"
#include "bench/trials/trial.h"

typedef struct {
    const char *id;         // The coordinator's name for it.
    const char *other_name; // --front also takes this. May be NULL.
    const char *label;
    const char *address_variable, *token_variable;
    const km_load_protocol *protocol; // NULL for libkeymill.
} km_bench_front;

enum { KM_FRONT_LIBKEYMILL, KM_FRONT_GRPC, KM_FRONT_TRANSIT, KM_BENCH_FRONT_COUNT };
extern const km_bench_front km_bench_fronts[KM_BENCH_FRONT_COUNT];

KM_RESULT km_bench_front_find(const char *name, const km_bench_front **out);
// The connections that carry so many calls in flight.
size_t km_bench_front_connections(const km_bench_front *front, size_t in_flight);
// Spreads the trial's calls in flight over that many connections to the front of its testbed.
KM_RESULT km_trial_use_front(km_trial *trial, const km_bench_front *front);
// The same for any server. It copies the endpoint, whose strings must last as long as the trial's testbed.
void km_trial_use_endpoint(km_trial *trial, const km_load_endpoint *endpoint);
