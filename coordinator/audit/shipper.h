// Sends the database's audit log to standard output or syslog, from a thread of its own. Records wait in the database
// until a coordinator has sent them, so a reader that fails loses nothing and holds up no call.
#pragma once

#include "common/options/options.h"
#include "coordinator/database/threads.h"

typedef struct km_shipper km_shipper;

typedef struct {
    uint64_t shipped;  // By this coordinator.
    int64_t unshipped; // In the whole cluster, when this coordinator last looked.
    bool failing;
} km_shipper_state;

// Leaves *out NULL without --audit-log-to. It borrows the id.
KM_RESULT km_shipper_start(km_database *database, const km_options *options, const char *coordinator_id,
                           km_shipper **out);
// All zero for NULL.
km_shipper_state km_shipper_describe(const km_shipper *shipper);
// Ships a last batch. It blocks for a second at most: for shutdown, once the loop has stopped.
void km_shipper_close(km_shipper *shipper);
