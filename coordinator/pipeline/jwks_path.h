// GetJwks, which anyone may call. It is answered on the loop's thread, from a cache of its own that holds the list of
// published keys and the finished response for each. A name that is not on the list is refused without a query, and the
// answer for one that is gets cached even if it is a refusal. So only changes, and not callers, cause queries.
#pragma once

#include "common/options/options.h"
#include "coordinator/cache/cache.h"
#include "coordinator/call/call.h"
#include "store/lookup.h"

typedef struct km_jwks_path km_jwks_path;

KM_RESULT km_jwks_path_open(km_database *database, const km_options *options, size_t cache_bytes, km_jwks_path **out);
// Takes a call that was admitted, and finishes it now or later.
void km_jwks_path_enter(km_call *call);
void km_jwks_path_note_change(km_jwks_path *path, const km_change *change);
// Anything may have changed.
void km_jwks_path_flush(km_jwks_path *path);
