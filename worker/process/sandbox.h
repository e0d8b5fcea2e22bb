// The seccomp filter that a worker runs under. A system call that it refuses fails with EPERM.
#pragma once

#include "common/base/status.h"

typedef struct {
    bool loads_vendor_code; // A deny-list: nobody can list what a vendor's module calls.
    bool opens_devices;     // The allow-list also lets it open, lock and set up a serial line.
} km_sandbox_needs;

// It applies to every thread of the process, and cannot be undone.
KM_RESULT km_sandbox_enter(km_sandbox_needs needs);
