// A token as the cache holds it: who it is, and what it may do. Its id in the cache is the token's hash.
#pragma once

#include "coordinator/access/account.h"
#include "coordinator/access/grants.h"
#include "coordinator/cache/cache.h"

typedef struct km_principal {
    km_cached cached;
    km_account *account; // It holds a reference.
    Pb__Token *token;
    int64_t end_time; // As in km_token_record.
    km_span namespace;
    bool in_default_namespace;
    km_grants grants;
    km_arena arena;
} km_principal;

// For km_cache_config, whose context is the table of accounts.
KM_RESULT km_principal_read(km_store *store, km_span id, km_arena *arena, void **row);
KM_RESULT km_principal_build(void *accounts, km_span id, const void *row, km_cached **out);
// For km_cache_invalidate_where.
bool km_principal_is_in(const km_cached *principal, const void *namespace);
