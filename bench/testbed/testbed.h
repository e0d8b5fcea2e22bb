// A cluster under measurement: one that the bench started with `kmsctl dev up`, or one that was there.
#pragma once

#include "bench/process/child.h"
#include "client/lib/rpc.h"

enum { KM_MAX_RIG_WORKERS = 256, KM_MAX_RIG_PROCESSES = 2048, KM_MAX_RIG_CHILDREN = 32 };

typedef struct {
    size_t workers;      // 0 is 1.
    size_t coordinators; // 0 is 1.
    bool fips;
    bool audit;                   // Writes a record for each data operation.
    const char *const *arguments; // More words for `kmsctl dev up`, such as "--emulated-cards=4". Ends with NULL.
} km_rig_spec;

typedef enum { KM_ROLE_COORDINATOR, KM_ROLE_WORKER, KM_ROLE_COUNT } km_role;

typedef struct {
    pid_t pid;
    km_role role;
} km_rig_process;

typedef struct {
    km_client *client;    // NULL for servers that are not Keymill's.
    const char *scratch;  // A folder that is removed with the rig. NULL if the bench did not start it.
    const char *dir;      // The --dir of `kmsctl dev up`.
    const char *env_text; // The contents of its env file.
    bool remote;          // Its processes may be on other hosts, so that their own reports are all that is known.
    km_rig_process processes[KM_MAX_RIG_PROCESSES];
    size_t process_count;
    km_child children[KM_MAX_RIG_CHILDREN]; // Servers that km_rig_spawn started.
    size_t child_count;
    km_arena arena;
} km_rig;

// Blocks until the cluster serves.
KM_RESULT km_rig_start(const km_rig_spec *spec, km_rig **out);
// The cluster that the environment names.
KM_RESULT km_rig_attach(km_rig **out);
// Stops the cluster and removes its files, if the bench started it. Free its workloads first.
void km_rig_free(km_rig **rig);

// A variable such as KEYMILL_GRPC_ADDR. NULL if it is not set.
const char *km_rig_variable(km_rig *rig, const char *name);
size_t km_rig_count(const km_rig *rig, km_role role);
KM_RESULT km_rig_status(km_rig *rig, km_arena *arena, Pb__GetClusterStatusResponse **out);
// Waits until just that many cards have a worker and all of their group's keys.
KM_RESULT km_rig_await_cards(km_rig *rig, size_t wanted);

// For a rig that is put together by hand, from KM_NEW(km_rig).
KM_RESULT km_rig_make_scratch(km_rig *rig);
// Starts a server that is measured with the rig, and killed with it.
KM_RESULT km_rig_spawn(km_rig *rig, km_role role, const km_child_spec *spec);
