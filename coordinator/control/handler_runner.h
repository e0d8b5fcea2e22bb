// Runs handlers and housekeeping on database threads, a few calls of each principal at a time. Only the loop's
// thread may call these functions.
#pragma once

#include "common/options/options.h"
#include "coordinator/call/call.h"
#include "coordinator/control/acknowledgements.h"
#include "coordinator/database/announcer.h"
#include "coordinator/database/watcher.h"
#include "coordinator/dispatch/dispatcher.h"

typedef struct km_handler_runner km_handler_runner;

typedef struct {
    const char *coordinator_id;
    km_database *database;
    km_acknowledgements *acknowledgements;
    km_watcher *watcher;
    km_dispatcher *dispatcher;
    const km_options *options;
    km_viewer viewer;
} km_handler_runner_config;

// The runner, and all that the config points to, must last until the process ends.
KM_RESULT km_handler_runner_start(const km_handler_runner_config *config, km_handler_runner **out);
// Takes over a call that is authorized, and finishes its job.
void km_handler_runner_submit(km_handler_runner *runner, km_call *call);
// The issuers whose keys could not be fetched at the last attempt.
int64_t km_handler_runner_failing_issuers(const km_handler_runner *runner);
