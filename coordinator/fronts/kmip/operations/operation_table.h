// The table of the operations that the KMIP front serves.
#pragma once

#include "coordinator/fronts/kmip/exchange/exchange.h"

typedef struct {
    uint32_t operation;
    KM_RESULT (*start)(km_kmip_exchange *exchange);
    unsigned since; // The first version that has it.
    bool changes;   // What it has done cannot be undone.
} km_kmip_operation;

// Ends with {0}.
extern const km_kmip_operation km_kmip_operations[];
// NULL if no version serves it.
const km_kmip_operation *km_kmip_operation_find(uint32_t operation);
// Whether its failure empties the placeholder, so that later items do not act on the object of an earlier one.
bool km_kmip_operation_guards_placeholder(uint32_t operation);
