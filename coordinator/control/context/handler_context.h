// What a handler of a method that reads or changes the database has to work with. Handlers run on a pool of threads,
// and may block. The call is already authenticated, authorized and strictly decoded.
#pragma once

#include "common/options/options.h"
#include "common/protocol/method.h"
#include "store/lookup.h"

typedef struct {
    km_store *store; // It has the cluster's keys.
    km_arena *arena; // Wiped when the call ends.
    const km_options *options;
    const km_method *method; // NULL in housekeeping.
    const char *namespace;   // The one that the call acts in. It may not exist.
    const Pb__Token *token;  // The caller's. NULL in Login and in housekeeping.
    const uint8_t *token_hash;
    const char *address, *identity;
    km_span request; // As it was encoded.
    km_span idempotency_id;
    int64_t deadline_us;
    int64_t start_time;           // Unix seconds, by the database's clock.
    struct km_control_call *call; // The pool's own.
} km_control;

// `request` and `response` have the method's types. The response starts empty, and points into the arena.
typedef KM_RESULT km_handler(km_control *control, const void *request, void *response);

// The handler of a method, or NULL.
km_handler *km_handler_of(km_method_id method);
// The options that handlers and housekeeping read.
extern const km_option km_control_options[];
// At the start, so that a mistake in them does not wait for the first login to show.
KM_RESULT km_control_check_options(const km_options *options);
// Rotates, promotes, destroys and prunes what is due. Each coordinator runs it every second on a thread of its own.
KM_RESULT km_housekeeping_run(km_control *control);

// Whether the caller may use the method on that key.
bool km_control_allows(const km_control *control, km_method_id method, const char *key);
// Whether the caller holds the built-in policy "admin".
bool km_control_is_admin(const km_control *control);

typedef struct {
    uint32_t operation; // A keymill.link.v1.Task.
    const char *backend, *group;
    const char *worker_id;                           // NULL for any worker of that backend and group.
    const Pb__WrappedVersion *version;               // May be NULL.
    const void *request;                             // A protobuf-c message. NULL is empty.
    const ProtobufCMessageDescriptor *response_type; // NULL if none is wanted.
} km_worker_task;

// Runs a task on a worker and waits for it, until the call's deadline. `response` is the address of a pointer.
// Hold no transaction open meanwhile: a key can take seconds to generate. The method must be among those that
// runner.c gives the class KM_CONTROL_WORKER_TASK.
KM_RESULT km_control_run_task(km_control *control, const km_worker_task *task, void *response);
enum { KM_MAX_TASKS_AT_ONCE = 8 };
// The same for several tasks, which workers may run side by side. It waits for all, and gives the first one's failure.
KM_RESULT km_control_run_tasks(km_control *control, const km_worker_task *tasks, size_t count, void **responses);
// This coordinator and its workers, now, in the arena.
Pb__GetClusterStatusResponse *km_control_local_view(km_control *control);
