// Chooses the result reason and message of a failure. No reason is newer than the request's version.
#pragma once

#include "coordinator/fronts/kmip/exchange/exchange.h"

typedef struct {
    uint32_t reason;
    const char *message; // It may be borrowed from the status.
} km_kmip_failure;

// What an object gives if it is missing, or hidden from the client. It does not tell which.
KM_RESULT km_kmip_no_such_object(km_kmip_exchange *exchange);
// Whether policy has denied a call on the item's object. The client may learn that only if it may describe the object.
bool km_kmip_is_denied_on_object(const km_kmip_exchange *exchange, const km_status *status);
// For the status with which the item's step has just failed.
km_kmip_failure km_kmip_failure_of(const km_kmip_exchange *exchange, const km_status *status);
// For a request that could not be read, or not be held.
uint32_t km_kmip_reason_for_unread(unsigned version, km_code code);
