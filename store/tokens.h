// Tokens, which are stored only as their hashes. Functions that write need an open change.
#pragma once

#include "store/row_batch.h"
#include "store/transaction.h"

enum { KM_TOKEN_SEED_BYTES = 32 };

// The text of a token: "km1_" and the seed in base64url. A NULL seed is drawn at random.
KM_RESULT km_token_text(const uint8_t *seed, km_arena *arena, const char **out);
KM_RESULT km_token_hash(km_span text, uint8_t out[KM_TOKEN_HASH_BYTES]);
// A token with a random accessor, which is also its principal, and nothing else set.
KM_RESULT km_token_new(km_arena *arena, Pb__Token **out);
bool km_token_holds(const Pb__Token *token, const char *policy);

// Makes or replaces it. Its namespace must exist.
KM_RESULT km_store_put_token(km_store *store, const uint8_t hash[KM_TOKEN_HASH_BYTES], const Pb__Token *token);
// The same for a new token, as one of many. Caches hold no misses, so they are not told.
KM_RESULT km_store_batch_token(km_row_batch *batch, const uint8_t hash[KM_TOKEN_HASH_BYTES], const Pb__Token *token);
// KM_NOT_FOUND if the namespace has no token with that accessor.
KM_RESULT km_store_delete_token(km_store *store, const char *namespace, const char *accessor);
// Deletes every row in every namespace without reading it, so no forged or damaged row can hide or stand in the way.
KM_RESULT km_store_delete_all_tokens(km_store *store, size_t *count);
// Those that have not expired, in the order of their accessors.
KM_RESULT km_store_list_tokens(km_store *store, const char *namespace, const char *after_accessor, size_t limit,
                               km_arena *arena, Pb__Token ***tokens, size_t *count);
