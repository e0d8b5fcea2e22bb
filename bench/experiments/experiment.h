// The table of experiments. A new one is one file in this folder, a line below and a row in experiments.c.
//
// An experiment starts testbeds (bench/testbed/testbed.h), prepares workloads, adds curves and points to its study, and
// hands one trial for each point to km_trials_run. It then adds findings and at least one chart. Its quick form takes
// about 20 s.
#pragma once

#include "bench/trials/trial.h"

typedef struct {
    const char *id;
    const char *title;
    const char *about;   // The method, in a sentence or two.
    unsigned marks;      // Such as KM_MARK_EMULATED, if that holds for all of it.
    bool takes_existing; // It honours plan->existing.
    // KM_UNSUPPORTED means that this machine lacks something, which the message names: the experiment is then reported
    // as not run, and the others go on.
    KM_RESULT (*run)(const km_plan *plan, km_study *study);
} km_experiment;

// Ends with NULL.
extern const km_experiment *const km_experiments[];

extern const km_experiment km_experiment_fronts;
extern const km_experiment km_experiment_vault;
extern const km_experiment km_experiment_kmip;
extern const km_experiment km_experiment_pkcs11;
extern const km_experiment km_experiment_sandbox;
extern const km_experiment km_experiment_audit;
extern const km_experiment km_experiment_tls;
extern const km_experiment km_experiment_mixed;
extern const km_experiment km_experiment_overload;
extern const km_experiment km_experiment_keys;
extern const km_experiment km_experiment_history;
extern const km_experiment km_experiment_payloads;
extern const km_experiment km_experiment_coordinators;
extern const km_experiment km_experiment_nodes;
extern const km_experiment km_experiment_alpha;
extern const km_experiment km_experiment_cards;
extern const km_experiment km_experiment_card_nodes;
