// How far the audit log has been sent to standard output or syslog. Coordinators take turns: each leases the position,
// sends one batch, and moves the position. Losing one of these writes only makes a batch go out again.
#pragma once

#include "common/formats/protobuf.h"
#include "store/store.h"

enum { KM_SHIPPING_LEASE_SECONDS = 20, KM_SHIPPING_BATCH_RECORDS = 1000 };

typedef struct {
    const char *cluster_id; // In hex.
    int64_t after;          // The last record that was shipped before these.
    Pb__AuditRecord **records;
    bool *authentic; // For each of them.
    size_t count;
} km_shipping_batch;

// The first call marks the log as one that is shipped, from its oldest record on. Pruning then respects the position.
KM_RESULT km_store_count_unshipped_audit(km_store *store, int64_t *out);
// The batch is empty if no record waits, or if another coordinator has the lease. It needs the cluster's keys.
KM_RESULT km_store_lease_audit_batch(km_store *store, const char *coordinator_id, km_arena *arena,
                                     km_shipping_batch *out);
// Moves the position over the first `sent` records of the batch, and ends the lease.
KM_RESULT km_store_finish_audit_batch(km_store *store, const char *coordinator_id, const km_shipping_batch *batch,
                                      size_t sent);
