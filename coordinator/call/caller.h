// A connection's credentials, and what they last resolved to.
#pragma once

#include "coordinator/cache/cached_key.h"
#include "coordinator/cache/principal.h"
#include "coordinator/call/call.h"

struct km_caller {
    unsigned references; // One for the connection, and one for each call in flight.
    km_secret token;
    uint8_t token_hash[KM_TOKEN_HASH_BYTES];
    km_span asked_namespace; // Unchecked. Empty is the token's own.
    char *address, *identity;
    void (*authenticated)(void *context); // May be NULL.
    void *authenticated_context;
    // The caller holds a reference to each. Either may be NULL, and neither may be used for a new call once it is
    // stale.
    km_principal *principal;
    km_cached_key *key;
    km_method_id allowed_on_key; // What the principal was last allowed to do with that key.
};

// The namespace that the caller's calls act in. `principal` may be NULL.
km_span km_caller_namespace(const km_caller *caller, const km_principal *principal);
void km_caller_remember_principal(km_caller *caller, km_principal *principal);
// `key` may be NULL.
void km_caller_remember_key(km_caller *caller, km_cached_key *key, km_method_id allowed);
