// Finding tokens by a filter, to list or to revoke them. A token is "dependent" if it ends with its parent.
#pragma once

#include "store/transaction.h"

enum { KM_MAX_REPORTED_ACCESSORS = 10000 };

// A token must match every field that is set. NULL and "" are not set.
typedef struct {
    const char *namespace;
    bool all_namespaces; // `namespace` then only says whose role is meant.
    const char *principal, *role, *accessor;
    // That token and its descendants, also by way of tokens that have ended. Without `all_namespaces`, a tree that lies
    // largely outside the namespace can give KM_DENIED.
    const char *tree;
    km_span hash;
    // The tokens of KMIP clients whose certificates have this fingerprint. "*" stands for any.
    const char *kmip_certificate;
} km_token_query;

static inline km_token_query km_tokens_of_kmip_certificate(const char *fingerprint) {
    return (km_token_query){.namespace = KM_DEFAULT_NAMESPACE, .all_namespaces = true, .kmip_certificate = fingerprint};
}

// The matches that are still valid, in the order of their accessors.
KM_RESULT km_store_list_tokens(km_store *store, const km_token_query *query, const char *after_accessor, size_t limit,
                               km_arena *arena, Pb__Token ***tokens, size_t *count);

// In the open change, deletes the matches and, in any namespace, the tokens that depend on them. It does not
// authenticate rows, so a damaged one cannot stand in the way. `kept_accessor`, which may be NULL, is left alone unless
// it depends on one of the others. *first is the accessor of the first match that was deleted, or NULL if there was
// none. It may be one that had expired, which `out` does not count.
KM_RESULT km_store_revoke_tokens(km_store *store, const km_token_query *query, const char *kept_accessor,
                                 km_arena *arena, Pb__RevokeTokensResponse *out, const char **first);

// In the open change, after a token's lifetime has changed: tells the caches of the tokens that depend on it.
KM_RESULT km_store_note_dependent_tokens(km_store *store, const Pb__Token *token);
