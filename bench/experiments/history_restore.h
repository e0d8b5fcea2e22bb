// Backs up and restores a testbed that has a long audit log, with kmsctl and psql.
#pragma once

#include "bench/testbed/testbed.h"

// Adds that many records. They have the size of real ones, but not their MACs, which a backup and a restore only copy.
KM_RESULT km_history_fill_audit_log(km_testbed *testbed, uint32_t records);

typedef struct {
    int64_t backup_us, restore_us;
} km_restore_times;

// Restores into a new database on the testbed's server, checks that it got at least that many records, and drops it.
KM_RESULT km_history_back_up_and_restore(km_testbed *testbed, uint32_t records, km_restore_times *out);
