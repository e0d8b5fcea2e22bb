// Deletes the oldest audit records. An authenticated checkpoint then says where the stored chain starts.
#pragma once

#include "common/formats/audit_head.h"
#include "store/transaction.h"

// One batch of records.
typedef struct {
    km_audit_head last; // The new checkpoint.
    int64_t records;    // 0 if the log has been pruned that far already.
    int64_t unshipped;
} km_audit_pruning;

// Chooses the next batch on the way to `through`, and checks its chain, since a checkpoint would hide a fault. It takes
// no lock. Unless `unshipped` is set, it refuses while any record up to `through` waits to be shipped.
KM_RESULT km_store_plan_audit_pruning(km_store *store, const km_audit_head *through, bool unshipped,
                                      km_audit_pruning *out);
// In the open change. It corrects the counts, since another caller may have pruned meanwhile.
KM_RESULT km_store_prune_audit(km_store *store, km_audit_pruning *batch);

// For backups: the checkpoint as "SEQUENCE:MAC", which is empty if nothing was pruned.
KM_RESULT km_store_read_audit_checkpoint(km_store *store, km_arena *arena, const char **out);
// In the open change.
KM_RESULT km_store_restore_audit_checkpoint(km_store *store, const char *checkpoint);
