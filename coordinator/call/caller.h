// A connection's credentials, and what they last resolved to.
#pragma once

#include "common/net/loop/loop.h"
#include "coordinator/cache/cached_key.h"
#include "coordinator/cache/principal.h"
#include "coordinator/call/call.h"

struct km_caller {
    // The front thread's.
    unsigned references;    // One for the connection, and one for each call in flight.
    km_loop *pipeline_loop; // Set once a call has crossed to another thread, which must then be the one to free it.
    km_post destroy;

    // These never change.
    km_secret token;
    uint8_t token_hash[KM_TOKEN_HASH_BYTES];
    km_span asked_namespace; // Unchecked. Empty is the token's own.
    char *address, *identity;
    const struct km_certificate_identity *kmip_certificate; // Borrowed.

    // The pipeline's thread's. The caller holds a reference to each. Either may be NULL, and neither may be used for a
    // new call once it is stale.
    km_principal *principal;
    km_cached_key *key;
    km_method_id allowed_on_key; // What the principal was last allowed to do with that key.
};

// Runs the call's `done` and drops its reference to the caller, on the front's thread.
static inline void km_call_deliver(km_call *call, const km_status *status, km_span response) {
    km_caller *caller = call->caller; // `done` may free the call.
    call->done(call, status, response);
    km_caller_free(&caller);
}

// The namespace that the caller's calls act in. `principal` may be NULL.
km_span km_caller_namespace(const km_caller *caller, const km_principal *principal);
// A hash of its address without the port, which is new for each connection. Callers with no token take turns by it.
uintptr_t km_caller_host(const km_caller *caller);
void km_caller_remember_principal(km_caller *caller, km_principal *principal);
// `key` may be NULL.
void km_caller_remember_key(km_caller *caller, km_cached_key *key, km_method_id allowed);
