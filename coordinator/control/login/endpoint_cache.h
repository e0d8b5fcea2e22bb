// The endpoints of issuers, as this coordinator last discovered them. An entry lasts until the issuer is written or its
// keys are fetched again, on any coordinator. The cache has its own lock, so any thread may use it.
#pragma once

#include "coordinator/control/login/discovery.h"
#include "store/issuers.h"

typedef struct km_endpoint_cache km_endpoint_cache;

// The outcome of a discovery. The endpoints are set if it succeeded.
typedef struct {
    km_status status;
    km_code_endpoints endpoints;
} km_discovered;

// It is never freed, since database threads run until the process ends.
km_endpoint_cache *km_endpoint_cache_new(void);
// False if the issuer must be asked. Otherwise *out is a copy in the arena.
bool km_endpoint_cache_get(km_endpoint_cache *cache, const km_stored_issuer *stored, km_arena *arena,
                           km_discovered *out);
// A failure is kept too, for a few seconds.
void km_endpoint_cache_put(km_endpoint_cache *cache, const km_stored_issuer *stored, const km_discovered *discovered);
