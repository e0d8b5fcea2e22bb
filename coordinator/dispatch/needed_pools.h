// Which pools of workers this coordinator needs before it takes traffic, by what the database says of the cluster's
// keys and of the other coordinators. It reads the database only while the answer is in doubt.
#pragma once

#include "coordinator/database/threads.h"
#include "coordinator/dispatch/dispatcher.h"

typedef struct km_needed_pools km_needed_pools;

KM_RESULT km_needed_pools_start(km_database *database, km_dispatcher *dispatcher, const char *coordinator_id,
                                km_needed_pools **out);
// The database has the cluster's tables, so it may be read from now on.
void km_needed_pools_refresh(km_needed_pools *needed);
// Workers find a new coordinator one by one, as their DNS caches expire. For its first 35 s this names a pool that
// another coordinator has and this one still lacks.
KM_RESULT km_needed_pools_check_arrived(const km_needed_pools *needed);
// Whether it is a fault for this pool to have no worker. A pool exists once a worker, a key in use or another
// coordinator has named it; only the software pool is there from the start.
bool km_needed_pools_expect(const km_needed_pools *needed, const km_pool *pool);
// False in a cluster whose keys are all on HSMs.
bool km_needed_pools_include_software(const km_needed_pools *needed);
