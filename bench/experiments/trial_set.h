// An experiment's trials, with the testbeds and workloads that are freed with them, and the common comparisons.
#pragma once

#include "bench/testbed/server_group.h"
#include "bench/trials/front.h"

enum { KM_TRIAL_SET_CAPACITY = 16 };

// Start with {0}. Start testbeds into `testbeds`, each base before its server groups, since they are freed in reverse.
typedef struct {
    km_testbed *testbeds[KM_TRIAL_SET_CAPACITY];
    km_network *network;
    km_workload *workloads[KM_TRIAL_SET_CAPACITY];
    km_trial trials[KM_TRIAL_SET_CAPACITY];
    size_t count;
} km_trial_set;

void km_trial_set_free(km_trial_set *set);

// Adds a trial through libkeymill, with its workload. An `in_flight` of 0 is the depth that saturates a worker.
KM_RESULT km_trial_set_add(km_trial_set *set, km_point *point, km_testbed *testbed, const km_workload_spec *spec,
                           size_t in_flight);
// The same for an operation on the usual payload and key.
KM_RESULT km_trial_set_add_op(km_trial_set *set, km_point *point, km_testbed *testbed, const char *op,
                              size_t in_flight);
// The trial that was added last.
km_trial *km_trial_set_last(km_trial_set *set);

// A chart with a group of bars for each curve of the study.
void km_study_add_bars(km_study *study, const char *title, const km_metric *metric);

// What a protection costs, for AES and ECDSA: the share of operations per CPU-second that remains with it.
typedef struct {
    km_testbed *without, *with;
    const char *without_label, *with_label;
    double goal;
} km_protection;
KM_RESULT km_trial_set_measure_overhead(km_trial_set *set, const km_plan *plan, km_study *study,
                                        const km_protection *protection);
