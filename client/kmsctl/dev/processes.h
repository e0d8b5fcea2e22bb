// The kinds of Keymill process in a cluster on this machine. They start in the table's order, coordinators first, and
// stop in reverse.
#pragma once

#include "client/kmsctl/dev/folder.h"

typedef struct {
    const char *name;         // Its processes are NAME-1, NAME-2 and so on.
    const char *count_option; // The option of `dev up` that says how many there are...
    bool is_switch;           // ...or that there is one.
    bool is_worker;           // It dials the coordinators, and `dev up` waits until they all have it.
    // Prepares what the process needs, and fills in its command line. `number` counts from 1.
    KM_RESULT (*describe)(km_dev *dev, unsigned number, km_daemon *daemon);
} km_dev_kind;

// Both end with {0}.
extern const km_dev_kind km_dev_kinds[];
extern const km_option km_dev_up_options[];

// Keeps the counts and extra arguments that were given, so that a later `dev up` needs only the folder.
KM_RESULT km_dev_remember_options(km_dev *dev);
// How a process in DIR/run names a Unix socket there: by its whole path if that fits an address.
const char *km_dev_socket_name(km_dev *dev, const char *name);
// Makes the daemon a keymill-worker with the root key, every coordinator and the --worker-arg values. Add to it.
KM_RESULT km_dev_describe_worker(km_dev *dev, km_daemon *daemon);
// Appends the remembered values of an option such as "worker-arg".
void km_dev_add_extra_arguments(km_dev *dev, const char *option, km_daemon *daemon);
// "127.0.0.1:PORT" of a coordinator's "nng", "grpc", "vault", "kmip" or "metrics" listener.
const char *km_dev_coordinator_address(km_dev *dev, unsigned number, const char *listener);
unsigned km_dev_coordinator_port(km_dev *dev, unsigned number, const char *listener);
// A client of the first coordinator.
KM_RESULT km_dev_open_client(km_dev *dev, const char *token, km_client **out);
// A coordinator cannot check a token until a worker has given it the cluster's keys.
bool km_dev_has_workers(const km_dev *dev);
