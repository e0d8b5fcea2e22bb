// Publishes this coordinator's view of the cluster, so that every coordinator can show all of it.
#pragma once

#include "common/formats/protobuf.h"
#include "coordinator/database/threads.h"

// Describes this coordinator and its workers, on the loop's thread. The coordinator comes first, with its id.
typedef struct {
    Pb__GetClusterStatusResponse *(*describe)(void *context, km_arena *arena);
    void *context;
} km_viewer;

KM_RESULT km_announcer_start(km_database *database, km_viewer viewer);
