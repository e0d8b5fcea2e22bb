// What experiments share: a set of rigs, workloads and trials that are freed together, and the common comparisons.
#pragma once

#include "bench/load/connections.h"
#include "bench/testbed/server_group.h"
#include "bench/trials/trial.h"

enum { KM_MAX_CONTEST_ITEMS = 16 };

// Start with {0}. Start rigs into `rigs`, bases before their sites.
typedef struct {
    km_rig *rigs[KM_MAX_CONTEST_ITEMS];
    km_network *network;
    km_workload *workloads[KM_MAX_CONTEST_ITEMS];
    km_trial trials[KM_MAX_CONTEST_ITEMS];
    size_t count;
} km_contest;

void km_contest_free(km_contest *contest);

// Adds a trial through libkeymill, with its workload. An `in_flight` of 0 is the depth that saturates a worker.
KM_RESULT km_contest_add(km_contest *contest, km_point *point, km_rig *rig, const km_workload_spec *spec,
                         size_t in_flight);
// The same for an operation on the usual payload and key.
KM_RESULT km_contest_add_op(km_contest *contest, km_point *point, km_rig *rig, const char *op, size_t in_flight);
// The trial that was added last.
km_trial *km_contest_last(km_contest *contest);
// Sends a trial's calls to this front instead.
void km_trial_use_front(km_trial *trial, km_endpoint endpoint);

// A chart with a group of bars for each curve of the study.
void km_study_add_bars(km_study *study, const char *title, const km_metric *metric);

// What a feature costs, for AES and ECDSA: the share of operations per CPU-second that remains with it.
typedef struct {
    km_rig *without, *with;
    const char *without_label, *with_label;
    double goal;
} km_feature;
KM_RESULT km_contest_price(km_contest *contest, const km_plan *plan, km_study *study, const km_feature *feature);
