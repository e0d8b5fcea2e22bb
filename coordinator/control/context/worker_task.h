// Has workers run tasks for a handler or for housekeeping, which waits for them on its database thread.
#pragma once

#include "common/protocol/feature.h"
#include "coordinator/control/context/handler_context.h"
#include "coordinator/loop/job.h"

enum { KM_MAX_TASKS_AT_ONCE = 8 };

typedef struct {
    uint32_t operation; // A keymill.link.v1.Task, or an operation with a key pair such as KM_METHOD_SIGN.
    const char *backend, *group;
    const char *key_type;  // It goes to a worker that has announced the operation for this type. NULL if it needs none.
    km_feature feature;    // That of a version that the task makes. That of `version` counts by itself.
    const char *worker_id; // NULL for any worker of that backend and group.
    const Pb__WrappedVersion *version;               // May be NULL.
    const void *request;                             // A protobuf-c message. NULL is empty.
    const ProtobufCMessageDescriptor *response_type; // NULL if none is wanted.
    // Optional. KM_ID_BYTES within `request`, which are drawn again each time that the task goes to a further worker.
    uint8_t *id_of_attempt;
} km_worker_task;

// Whom the tasks of one call are run for. The runner owns it, and only the loop's thread uses it.
typedef struct km_worker_task_owner {
    uintptr_t queue_owner; // Whose turns the tasks take in a pool's fair queue.
    km_job *generation;    // The key generation that is under way, or NULL. The runner may cancel it.
} km_worker_task_owner;

// Runs a task on a worker and waits for it, until the call's deadline. `response` is the address of a pointer.
// Hold no transaction open meanwhile: a key can take seconds to generate. A handler needs waits_for_worker in its row.
KM_RESULT km_worker_task_run(km_handler_context *context, const km_worker_task *task, void *response);
// The same for several tasks, which workers may run side by side. It waits for all, and gives the first one's failure.
KM_RESULT km_worker_tasks_run(km_handler_context *context, const km_worker_task *tasks, size_t count, void **responses);
