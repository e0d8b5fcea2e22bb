// Counts of encryptions, leased from the database ahead of use, so that no version passes the limit of random nonces
// however many coordinators use it. What is left of a lease goes back when its key leaves the cache.
//
// Threads. All of it runs on the loop's thread, except the statements that lease and return a batch. Those run on one
// database thread, one batch at a time, and touch only a copy of the batch's ids and counts.
//
// References. There is one lease for each key version, and each cached value of that key may hold it. There can be
// several: a changed key gets a new value while calls still use the old one. A job that waits for a lease keeps it
// alive through its call, which holds the key. A lease without holders is kept for a few seconds, and for as long as a
// renewal of it is under way. Then it is freed, and what is left of it is returned.
//
// Races. The database counts a block before it is used, and a remainder is taken out of use before it is returned.
// So a crash or a lost reply can only leave the stored count too high, which is safe. For the same reason a return
// that fails is never sent again.
#pragma once

#include "coordinator/database/threads.h"
#include "coordinator/loop/job.h"
#include "store/lookup.h"

typedef struct km_leases km_leases;
typedef struct km_lease km_lease;

// Blocks are sized to last for outage_ms at the rate seen. `resume` continues a job whose lease has been renewed.
KM_RESULT km_leases_open(km_database *database, int64_t outage_ms, void (*resume)(km_job *job), km_leases **out);
// Takes a reference to the version's lease. If that is new, its first block is fetched in the background.
km_lease *km_lease_hold(km_leases *leases, const uint8_t version_id[KM_ID_BYTES]);
// Does nothing with NULL.
void km_lease_drop(km_lease *lease);
// Counts one encryption. If there is none left it takes the job over, to resume or fail it later, and returns false.
bool km_lease_take(km_lease *lease, km_job *job);
// Why the last renewal failed, while it is being tried again. Otherwise KM_OK.
KM_RESULT km_leases_check(const km_leases *leases);
// Gives everything back through this connection. It blocks: for shutdown, once the loop has stopped.
KM_RESULT km_leases_return_all(km_leases *leases, km_store *store);
