#include "common/net/nng/handshake_budget.h"

#include <uthash.h>

#include "common/base/clock.h"

// A microsecond of CPU time is paid off after this many.
enum { TOTAL_PAYBACK = 4, HOST_PAYBACK = 64 };
// A host is busy while it owes more than the first. The second lets it be forgiven within seconds of a flood's end.
enum { BUSY_HOST_DEBT_MS = 10, MAX_HOST_DEBT_MS = 100 };

// The total debt at which a step is refused. It also bounds how long a burst can hold up a worker's frame.
static const struct {
    int64_t for_busy_host, for_other_host;
} max_debt_ms[] = {
    [KM_HANDSHAKE_NEW] = {.for_busy_host = 50, .for_other_host = 200},
    [KM_HANDSHAKE_ANSWERED] = {.for_busy_host = 150, .for_other_host = 250},
    [KM_HANDSHAKE_VERIFIED] = {.for_busy_host = 400, .for_other_host = 400},
};

static size_t slot_of(km_span host) {
    unsigned hash = 0;
    HASH_FNV(host.data, host.len, hash);
    return hash % KM_HANDSHAKE_BUDGET_HOSTS;
}

bool km_handshake_budget_allows(const km_handshake_budget *budget, km_span host, km_handshake_stage stage,
                                int64_t now_us) {
    int64_t host_debt_us = (budget->host_full_us[slot_of(host)] - now_us) / HOST_PAYBACK;
    int64_t debt_us = (budget->full_us - now_us) / TOTAL_PAYBACK;
    bool is_busy = host_debt_us > BUSY_HOST_DEBT_MS * KM_US_PER_MS;
    return debt_us < (is_busy ? max_debt_ms[stage].for_busy_host : max_debt_ms[stage].for_other_host) * KM_US_PER_MS;
}

void km_handshake_budget_charge(km_handshake_budget *budget, km_span host, int64_t cpu_us, int64_t now_us) {
    budget->full_us = KM_MAX(budget->full_us, now_us) + cpu_us * TOTAL_PAYBACK;

    int64_t *host_full_us = &budget->host_full_us[slot_of(host)];
    *host_full_us = KM_MAX(*host_full_us, now_us) + cpu_us * HOST_PAYBACK;
    *host_full_us = KM_MIN(*host_full_us, now_us + MAX_HOST_DEBT_MS * KM_US_PER_MS * HOST_PAYBACK);
}
