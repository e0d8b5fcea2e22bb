// The seccomp filter that a worker runs under. A call that it refuses fails with EPERM.
#pragma once

#include "common/base/status.h"

typedef struct {
    bool loads_vendor_code; // A deny-list: nobody can list what a vendor's module calls.
    bool opens_devices;     // The allow-list also lets it open, lock and set up a serial line.
} km_sandbox_needs;

// For good, on every thread of the process.
KM_RESULT km_sandbox_enter(km_sandbox_needs needs);
