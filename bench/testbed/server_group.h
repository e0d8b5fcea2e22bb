// More coordinators and workers, which the bench starts itself on the database and root key of a running testbed. They
// link only to each other, so several groups on one database are clusters of different shapes with the same keys.
#pragma once

#include "bench/testbed/network.h"

typedef struct {
    km_testbed *base;
    size_t coordinators, workers; // Together at most KM_MAX_TESTBED_CHILDREN.
    size_t front_threads;         // 0 is the coordinator's default.
    bool audit;                   // Writes a record for each data operation.
    bool tls;                     // On every link. Without it, workers dial Unix sockets.
    bool client_tls;              // TLS on the fronts alone.
    bool fips;
    // Puts the nth coordinator and the nth worker on the network's nth host, and on one core. NULL is loopback.
    const km_network *network;
    // The words that give each worker its card. Such nodes mostly wait, so they get no core. NULL is software.
    const char *const *const *card_arguments;
} km_server_group_spec;

// Blocks until it serves. Its VAULT_ADDR and KEYMILL_GRPC_ADDR list each coordinator's HOST:PORT, with commas.
KM_RESULT km_server_group_start(const km_server_group_spec *spec, km_testbed **out);
