// The calls of a command that runs one operation on many items: a group at a time, and slowing down when it has to.
#pragma once

#include "client/kmsctl/data/rewrap_batch.h"

// A group is full when it reaches either of these.
enum { KM_GROUP_ITEMS = 500, KM_GROUP_BYTES = 4 << 20 };

// Start with {.cli = cli, .common = request}.
typedef struct {
    km_cli *cli;
    const km_request *common; // What all the requests share.
    km_backoff backoff;
    km_rewrap_batch rewrap;
} km_bulk_calls;

// Each request gets its reply, in the same place. The client must be connected.
void km_bulk_calls_run(km_bulk_calls *calls, km_request *requests, size_t count, km_reply *replies);
