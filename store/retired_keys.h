// The row-MAC and audit keys that `kmsctl cluster-keys rotate` has replaced. They check old audit records and find the
// replies to old calls, and never authenticate a row. Each generation is sealed under the next, so whoever has the
// current keys can open them all, and a change of wrapping key does not touch them.
#pragma once

#include "common/base/arena.h"
#include "store/store.h"

enum { KM_MAX_KEY_GENERATIONS = 1000 };

// A row as it is stored. Nothing in it is authentic until it has been opened.
typedef struct {
    int64_t generation, retire_time;
    int64_t last_audit_sequence; // The last audit record that its audit key authenticates.
    km_span sealed;
} km_retired_row;

typedef struct {
    km_retired_row *rows; // Newest first.
    size_t count;
} km_retired_rows;

typedef struct {
    km_store_keys keys; // Without their id.
    int64_t retire_time, last_audit_sequence;
} km_retired_keys;

// The generations before some keys, newest first and without a gap. They stop short at a row that is missing or
// damaged.
typedef struct {
    km_retired_keys *retired;
    size_t count;
    km_status fault; // KM_DATA_LOSS if they do not reach back to the first generation.
} km_key_history;

// Needs no keys.
KM_RESULT km_store_list_retired_keys(km_store *store, km_arena *arena, km_retired_rows *out);
// The same, but only the generations under which a reply that is still kept may have been stored.
KM_RESULT km_store_list_recently_retired_keys(km_store *store, km_arena *arena, km_retired_rows *out);
// In the open change, which also shuts out the programs that know only the first generation.
KM_RESULT km_store_put_retired_keys(km_store *store, const km_retired_row *row);

// Sets row->generation and row->sealed. The row's other fields must be set.
KM_RESULT km_retired_keys_seal(const km_store_keys *retired, const km_store_keys *next, km_arena *arena,
                               km_retired_row *row);
km_key_history km_key_history_open(const km_retired_rows *rows, const km_store_keys *current, km_arena *arena);
// NULL if the history does not have that generation.
const km_retired_keys *km_key_history_find(const km_key_history *history, uint32_t generation);
