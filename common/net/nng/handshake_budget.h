// Limits the CPU time that pending TLS connections take from nng's thread, which also carries the frames of admitted
// workers. They get a quarter of it. When that runs short, hosts that have used much of it are refused first.
#pragma once

#include "common/base/span.h"

enum { KM_HANDSHAKE_BUDGET_HOSTS = 1024 };

// Token buckets, each kept as the time at which it will be full again. Start with {0}. It has no lock of its own.
typedef struct {
    int64_t full_us;
    int64_t host_full_us[KM_HANDSHAKE_BUDGET_HOSTS]; // Hosts with the same hash share one.
} km_handshake_budget;

typedef enum {
    KM_HANDSHAKE_NEW,      // It has been sent nothing.
    KM_HANDSHAKE_ANSWERED, // Its ClientHello has been answered.
    KM_HANDSHAKE_VERIFIED, // TLS has accepted its certificate.
} km_handshake_stage;

// Whether a connection may take its next step. Later stages are refused last. Otherwise a crowd of workers would spend
// all the time on first steps, and none would finish.
bool km_handshake_budget_allows(const km_handshake_budget *budget, km_span host, km_handshake_stage stage,
                                int64_t now_us);
void km_handshake_budget_charge(km_handshake_budget *budget, km_span host, int64_t cpu_us, int64_t now_us);
