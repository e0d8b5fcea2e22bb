// One run of a handler or of housekeeping. It owns copies of all that the handler reads, so that its caller can be
// answered at the deadline while the handler still waits for the database.
#pragma once

#include "coordinator/cache/principal.h"
#include "coordinator/control/context/handler_context.h"
#include "coordinator/control/runner.h"

typedef struct km_control_call {
    km_database_task task;
    km_control control;
    const km_control_runner_config *parts;
    km_control_runner *runner;
    km_call *call; // NULL once it has been answered, and in housekeeping.
    km_principal *principal;
    bool principal_was_stale; // Its token or policies may have changed while the call waited for its turn.
    km_span key_name;         // The key that it was authorized for.
    km_account *account;
    km_control_class call_class;
    km_job *generation; // The new key that it waits for, or NULL. Only the loop's thread uses it.
    km_buffer response;
    int64_t since_revision;
    km_changes changes;
    struct km_control_call *prev, *next;
} km_control_call;
