// Tokens, which are stored only as their hashes. Functions that write need an open change.
#pragma once

#include "store/row_batch.h"
#include "store/transaction.h"

enum {
    KM_TOKEN_SEED_BYTES = 32,
    KM_MAX_TOKEN_PARENTS = 16, // How many ancestors a token can end with. Each look-up reads them all.
};

#define KM_TOKEN_COLUMNS "hash, namespace, accessor, expire_time, record, mac"

// For tokens and AppRoles' secrets alike. The text is the prefix and the seed in base64url.
const char *km_credential_text(const char *prefix, const uint8_t seed[KM_TOKEN_SEED_BYTES], km_arena *arena);
KM_RESULT km_accessor_draw(km_arena *arena, const char **out);

// The text of a token, whose prefix is "km1_". A NULL seed is drawn at random.
KM_RESULT km_token_text(const uint8_t *seed, km_arena *arena, const char **out);
KM_RESULT km_token_hash(km_span text, uint8_t out[KM_TOKEN_HASH_BYTES]);
// A token with a random accessor, which is also its principal, and nothing else set.
KM_RESULT km_token_new(km_arena *arena, Pb__Token **out);
bool km_token_holds(const Pb__Token *token, const char *policy);
// Whether it has expired, or an ancestor that it ends with has.
bool km_token_has_ended(const km_token_record *record, int64_t now);

// Sets end_time and parent_count from record->token. KM_NOT_FOUND if an ancestor that it ends with is gone.
KM_RESULT km_store_follow_parents(km_store *store, km_token_record *record);
// Sets policies and policy_count from record->token. It skips "admin", and the policies that do not exist.
KM_RESULT km_store_load_token_policies(km_store *store, km_arena *arena, km_token_record *record);

// Makes or replaces it. Its namespace must exist.
KM_RESULT km_store_put_token(km_store *store, const uint8_t hash[KM_TOKEN_HASH_BYTES], const Pb__Token *token);
// The same for a new token, as one of many. Caches hold no misses, so they are not told.
KM_RESULT km_store_batch_token(km_row_batch *batch, const uint8_t hash[KM_TOKEN_HASH_BYTES], const Pb__Token *token);
// Deletes every row in every namespace without reading it, so no forged or damaged row can hide or stand in the way.
KM_RESULT km_store_delete_all_tokens(km_store *store, size_t *count);
