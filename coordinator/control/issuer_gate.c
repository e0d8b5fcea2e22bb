#include "coordinator/control/issuer_gate.h"

#include <uthash.h>

// Each task costs a TLS handshake, and an issuer may block a coordinator that sends it bad codes without end.
enum { BURST = 50, PER_SECOND = 10 };

static bool rate_allows(km_issuer_gate *gate, const char *issuer, uintptr_t host, int64_t now_us) {
    const int64_t cost_ns = 1000000000 / PER_SECOND;
    unsigned hash = 0;
    HASH_VALUE(issuer, strlen(issuer), hash);
    return km_rate_take(&gate->rates[(hash ^ host) % KM_ISSUER_GATE_RATES], cost_ns, BURST * cost_ns, now_us);
}

km_status km_issuer_gate_enter(km_issuer_gate *gate, const char *issuer, uintptr_t host, int64_t now_us,
                               km_issuer_place **out) {
    km_issuer_place *spare = NULL;
    unsigned of_issuer = 0, of_host = 0;
    for (km_issuer_place *place = gate->places; place < gate->places + gate->place_count; place++) {
        if (!place->issuer) {
            spare = place;
        } else if (strcmp(place->issuer, issuer) == 0) {
            of_issuer++;
            of_host += place->host == host;
        }
    }
    // An issuer may have half of the places, and a host half of those.
    if (!spare || 2 * of_issuer >= gate->place_count || 4 * of_host >= gate->place_count)
        return km_fail(KM_BUSY, "too many logins are waiting for an issuer's answer; try again shortly");
    if (!rate_allows(gate, issuer, host, now_us))
        return km_fail(KM_BUSY,
                       "this address is over the limit of %d logins a second at the role's issuer; try again shortly",
                       PER_SECOND);

    *spare = (km_issuer_place){.issuer = issuer, .host = host};
    *out = spare;
    return KM_SUCCESS;
}

void km_issuer_gate_leave(km_issuer_place **place) {
    (*place)->issuer = NULL;
    *place = NULL;
}
