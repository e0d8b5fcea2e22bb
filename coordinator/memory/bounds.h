// The bounds on a coordinator's memory, sized so that all of them together fit the memory that it has.
#pragma once

#include "common/options/options.h"

typedef enum {
    KM_BOUND_CALLS,
    KM_BOUND_CLIENT_BUFFERED,
    KM_BOUND_GRPC_BUFFERED,
    KM_BOUND_TRANSIT_BUFFERED,
    KM_BOUND_TRANSIT_OPEN,
    KM_BOUND_KMIP_BUFFERED,
    KM_BOUND_KMIP_OPEN,
    KM_BOUND_KEY_CACHE,
    KM_BOUND_TOKEN_CACHE,
    KM_BOUND_JWKS_CACHE,
    KM_BOUND_COUNT,
} km_bound;

typedef struct {
    size_t limit_bytes; // 0 if there is none.
    size_t bytes[KM_BOUND_COUNT];
    size_t needed_bytes; // The process's size if every bound were reached at once. It may be over a small limit.
} km_memory_bounds;

extern const km_option km_memory_options[];

// `given` has the size of each bound that the operator has set, and 0 for the others, which shrink to fit.
km_memory_bounds km_memory_bounds_fit(size_t limit_bytes, const size_t given[KM_BOUND_COUNT]);
// The same from the options and the control group. It logs the outcome, and fails if the limit is far too small.
KM_RESULT km_memory_bounds_choose(const km_options *options, km_memory_bounds *out);
// The value of a port's option for its number of connections. The default is lowered to suit the limit.
unsigned km_memory_bounds_connections(const km_memory_bounds *bounds, const km_options *options, const char *name);
