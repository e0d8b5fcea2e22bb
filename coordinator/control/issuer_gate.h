// Bounds the issuer tasks of callers who have no token. An issuer that hangs leaves room for other issuers, and a host
// that floods leaves room for other hosts. Only one thread may use a gate.
#pragma once

#include "common/base/status.h"
#include "coordinator/loop/rate.h"
#include "coordinator/ports/descriptors.h"

enum { KM_ISSUER_GATE_RATES = 1024 };

typedef struct {
    const char *issuer; // NULL while the place is free.
    uintptr_t host;
} km_issuer_place;

// Start with only the first field.
typedef struct {
    unsigned place_count; // From 1 to KM_MAX_ISSUER_TASKS.
    km_issuer_place places[KM_MAX_ISSUER_TASKS];
    km_rate rates[KM_ISSUER_GATE_RATES]; // By a hash of the issuer and the host.
} km_issuer_gate;

// Takes a place, or gives KM_BUSY. The issuer's name is borrowed until the place is left.
KM_RESULT km_issuer_gate_enter(km_issuer_gate *gate, const char *issuer, uintptr_t host, int64_t now_us,
                               km_issuer_place **out);
// Clears *place.
void km_issuer_gate_leave(km_issuer_place **place);
