// The issuers of JWTs, each with the keys that were last fetched from it. Results live in the caller's arena. Functions
// that write need an open change.
#pragma once

#include "common/formats/protobuf.h"
#include "store/transaction.h"

enum { KM_MAX_ISSUERS = 100 };

// Times are by the database's clock, and 0 for never.
typedef struct {
    Pb__Issuer *issuer;
    km_span fetched_keys; // The last good JWKS, as it was served.
    int64_t key_count;    // Of those.
    int64_t fetch_time_us;
    int64_t attempt_time_us; // When the last fetch began. 0 for an issuer with static keys.
    const char *fault;       // Why it failed. NULL or empty if it did not.
} km_stored_issuer;

// Whether both fetch their keys, from one URL and trusting the same authorities.
bool km_issuer_has_same_source(const Pb__Issuer *a, const Pb__Issuer *b);
// Whether its keys are from a fetch that began in that time. One after `now_us` shows that the clock was set back.
bool km_issuer_was_fetched_between(const km_stored_issuer *stored, int64_t start_us, int64_t now_us);

// Makes or replaces it.
KM_RESULT km_store_put_issuer(km_store *store, const km_stored_issuer *stored);
// Both give KM_NOT_FOUND if there is none.
KM_RESULT km_store_read_issuer(km_store *store, const char *name, km_arena *arena, km_stored_issuer *out);
KM_RESULT km_store_delete_issuer(km_store *store, const char *name);
// In order.
KM_RESULT km_store_list_issuer_names(km_store *store, km_arena *arena, const char ***names, size_t *count);

// Neither is authenticated. The first gives the issuers whose last fetch began `period_us` ago or more, or `retry_us`
// ago if it failed.
KM_RESULT km_store_list_due_issuers(km_store *store, int64_t period_us, int64_t retry_us, km_arena *arena,
                                    const char ***names, size_t *count);
KM_RESULT km_store_count_failing_issuers(km_store *store, int64_t *out);
// The database's clock, for the times above.
KM_RESULT km_store_read_clock(km_store *store, int64_t *now_us);

// For a restore. The issuer is due for a fetch at once, unless it has static keys.
KM_RESULT km_store_restore_issuer(km_store *store, Pb__Issuer *issuer);
