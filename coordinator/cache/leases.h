// Counts of encryptions, leased from the database ahead of use, so that no version passes the limit of random nonces
// however many coordinators use it. What is left of a lease goes back when its key leaves the cache.
#pragma once

#include "coordinator/database/threads.h"
#include "coordinator/loop/job.h"
#include "store/lookup.h"

typedef struct km_leases km_leases;
typedef struct km_lease km_lease;

// Blocks are sized to last for outage_ms at the rate seen. `resume` continues a job whose lease has been renewed.
KM_RESULT km_leases_open(km_database *database, int64_t outage_ms, void (*resume)(km_job *job), km_leases **out);
// The version's lease. A first block is fetched in the background.
km_lease *km_lease_hold(km_leases *leases, const uint8_t version_id[KM_ID_BYTES]);
void km_lease_drop(km_lease *lease);
// Counts one encryption. If there is none left it takes the job over, to resume or fail it later, and returns false.
bool km_lease_take(km_lease *lease, km_job *job);
// Why the last renewal failed, while it is being tried again. Otherwise KM_OK.
KM_RESULT km_leases_check(const km_leases *leases);
// Gives everything back through this connection. It blocks: for shutdown, once the loop has stopped.
KM_RESULT km_leases_return_all(km_leases *leases, km_store *store);
