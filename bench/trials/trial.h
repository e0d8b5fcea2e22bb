// A trial measures one point of a curve. Trials run side by side: each is warmed up, and then all take turns, round
// after round and in alternating order. So if the machine slows down or speeds up, it does so for all of them.
#pragma once

#include "bench/load/load.h"
#include "bench/results/metrics.h"
#include "bench/testbed/testbed.h"

// How the user asked to measure.
typedef struct {
    bool quick;
    size_t rounds;
    int64_t round_us;
    bool fips;                 // For km_testbed_spec.fips.
    bool existing;             // Use km_testbed_attach.
    bool drain;                // The bench may drain nodes of that cluster.
    const char *pkcs11_module; // NULL for the one that came with the bench.
} km_plan;

typedef struct km_trial {
    km_point *point;     // Gets the figures of metrics.h, round by round.
    km_testbed *testbed; // Whose CPU time and memory to record. May be NULL.
    const km_workload *workload;
    km_load_spec load; // Without a duration, a round lasts as long as the plan says.
    // Runs one round, in place of km_load_run. It sets at least ops and seconds in the result, which starts zeroed.
    KM_RESULT (*drive)(const struct km_trial *trial, int64_t duration_us, km_load_result *result);
    // Runs before each round, outside the measurement. May be NULL.
    KM_RESULT (*before)(const struct km_trial *trial);
    // Runs after each round that counts, to add figures of its own. May be NULL.
    void (*after)(const struct km_trial *trial);
    void *context;
} km_trial;

// Shows progress on standard error. After an interrupt it returns KM_CANCELLED, and the points keep the rounds done.
KM_RESULT km_trials_run(const km_plan *plan, const km_trial *trials, size_t count);
// For several sets of trials under one progress bar, which the caller starts.
int64_t km_trials_planned_us(const km_plan *plan, const km_trial *trials, size_t count);
KM_RESULT km_trials_continue(const km_plan *plan, const km_trial *trials, size_t count);

// Adds km_metric_speed_up and km_metric_ideal to each point: its throughput against the first point's, and the first
// point's throughput scaled by x. Returns a chart of both throughputs, or NULL if `x_label` is NULL.
km_chart *km_curve_add_scaling(km_curve *curve, const char *x_label);
