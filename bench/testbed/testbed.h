// A cluster under measurement: one that the bench started with `kmsctl dev up`, or one that was there.
#pragma once

#include "bench/process/child.h"
#include "client/lib/rpc.h"

enum { KM_MAX_TESTBED_WORKERS = 256, KM_MAX_TESTBED_PROCESSES = 2048, KM_MAX_TESTBED_CHILDREN = 32 };
enum { KM_MAX_TESTBED_FRONT_THREADS = 64, KM_MAX_LOAD_CLIENTS = KM_MAX_TESTBED_FRONT_THREADS };

typedef struct {
    size_t workers;       // 0 is 1.
    size_t coordinators;  // 0 is 1.
    size_t front_threads; // 0 is the coordinator's default.
    bool fips;
    bool audit;                   // Writes a record for each data operation.
    const char *const *arguments; // More words for `kmsctl dev up`, such as "--emulated-cards=4". Ends with NULL.
} km_testbed_spec;

typedef enum { KM_SERVER_COORDINATOR, KM_SERVER_WORKER, KM_SERVER_ROLE_COUNT } km_server_role;

typedef struct {
    pid_t pid;
    km_server_role role;
} km_testbed_process;

typedef struct {
    km_client *client;                 // NULL for servers that are not Keymill's.
    const char *scratch;               // A folder that is removed with the testbed. NULL if the bench did not start it.
    const char *dir;                   // The --dir of `kmsctl dev up`.
    const char *env_text;              // The contents of its env file.
    const char *ca_file, *server_name; // NULL without TLS.
    bool remote; // Its processes may be on other hosts, so that their own reports are all that is known.
    km_testbed_process processes[KM_MAX_TESTBED_PROCESSES];
    size_t process_count;
    km_child children[KM_MAX_TESTBED_CHILDREN]; // Servers that km_testbed_spawn started.
    size_t child_count;
    km_client *load_clients[KM_MAX_LOAD_CLIENTS]; // For a load over several connections. Opened when first needed.
    km_arena arena;
} km_testbed;

// Blocks until the cluster serves.
KM_RESULT km_testbed_start(const km_testbed_spec *spec, km_testbed **out);
// The cluster that the environment names.
KM_RESULT km_testbed_attach(km_testbed **out);
// Stops the cluster and removes its files, if the bench started it. Free its workloads first.
void km_testbed_free(km_testbed **testbed);

// A variable such as KEYMILL_GRPC_ADDR. NULL if it is not set.
const char *km_testbed_variable(km_testbed *testbed, const char *name);
// Opens another client of a cluster that the bench started.
KM_RESULT km_testbed_connect(km_testbed *testbed, km_client **out);
size_t km_testbed_count(const km_testbed *testbed, km_server_role role);
KM_RESULT km_testbed_status(km_testbed *testbed, km_arena *arena, Pb__GetClusterStatusResponse **out);
// Waits until just that many cards have a worker and all of their group's keys.
KM_RESULT km_testbed_await_cards(km_testbed *testbed, size_t wanted);

// For a testbed that is put together by hand, from KM_NEW(km_testbed).
KM_RESULT km_testbed_make_scratch(km_testbed *testbed);
// Starts a server that is measured with the testbed, and killed with it.
KM_RESULT km_testbed_spawn(km_testbed *testbed, km_server_role role, const km_child_spec *spec);
