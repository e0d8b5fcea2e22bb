// A capability is one operation or worker task on one type of key. A worker's Hello lists its own as "TYPE:OPERATION".
// The coordinator turns that list into a set of bits when the worker joins, so that no job needs a string compared.
#pragma once

#include "common/crypto/key_type.h"

// A set has one row for jobs without a key type, and then one for each type. A row has a bit for each job operation.
enum { KM_CAPABILITY_ROWS = 64, KM_CAPABILITY_OPERATIONS = 128 };
enum { KM_CAPABILITY_WORDS = KM_CAPABILITY_ROWS * KM_CAPABILITY_OPERATIONS / 64 };

// The number of a bit in a set. No worker announces 0.
typedef uint16_t km_capability;

// Start with {0}.
typedef struct {
    uint64_t words[KM_CAPABILITY_WORDS];
} km_capability_set;

// What a job needs. `type` is NULL if it has no key type. `operation` is that of a link.proto Job, or the
// km_feature that the job uses.
static inline km_capability km_capability_of(const km_key_type *type, uint32_t operation) {
    size_t row = type ? 1 + (size_t)(type - km_key_types) : 0;
    return (km_capability)(row * KM_CAPABILITY_OPERATIONS + operation);
}

// NULL for a job without a key type.
static inline const km_key_type *km_capability_type(km_capability capability) {
    size_t row = capability / KM_CAPABILITY_OPERATIONS;
    return row > 0 ? &km_key_types[row - 1] : NULL;
}

static inline bool km_capability_set_has(const km_capability_set *set, km_capability capability) {
    return (set->words[capability / 64] & UINT64_C(1) << (capability % 64)) != 0;
}

void km_capability_set_add(km_capability_set *set, km_capability capability);
// Adds one "TYPE:OPERATION", and with it the operation without a key type: a worker announces an operation that takes
// no key for every type. A newer worker may name types and operations that are unknown here, and those add nothing.
void km_capability_set_add_announced(km_capability_set *set, km_span text);

void km_capability_set_add_all(km_capability_set *set, const km_capability_set *added);
// What is in `set` and not in `removed`.
km_capability_set km_capability_set_without(const km_capability_set *set, const km_capability_set *removed);
// All that is not in `set`.
km_capability_set km_capability_set_complement(const km_capability_set *set);
bool km_capability_set_is_empty(const km_capability_set *set);
