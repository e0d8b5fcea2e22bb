// The trials of `kmsctl hsm check`. Each makes the calls that a worker would make.
#pragma once

#include <stdatomic.h>

#include "client/kmsctl/offline/hsm_check/local_worker.h"

// Start with {0}, and set `uri` and `interrupted`.
typedef struct {
    const char *uri;
    const atomic_bool *interrupted; // Once it is set, trials end early.
    km_local_worker worker;
    km_buffer label; // Of every key that the trials make.
} km_hsm_check;

// A throwaway key.
typedef struct {
    km_hsm_check *check;
    const km_key_type *type;
    km_span record; // Its encoded WrappedVersion.
} km_hsm_key;

// ---- token.c

KM_RESULT km_hsm_check_open(km_hsm_check *check);
// Makes a root key, and seals and unseals with it. Call it while the token has no other key of this check.
KM_RESULT km_hsm_check_root_key(km_hsm_check *check);
// Destroys every object with the check's label, including those that a failed call left.
KM_RESULT km_hsm_check_clean_up(km_hsm_check *check);
void km_hsm_check_free(km_hsm_check *check);

// ---- operations.c

typedef struct {
    const char *name;
    unsigned key_use; // The KM_USE_ bit, and
    unsigned takes;   // the KM_TAKES_ bits, of the types that it applies to.
    // KM_UNSUPPORTED if the token lacks it. It may append a remark to `note`.
    KM_RESULT (*run)(const km_hsm_key *key, km_buffer *note);
} km_hsm_trial;

// Ends with {0}.
extern const km_hsm_trial km_hsm_trials[];

// For a symmetric key: the longest plaintext that the token encrypts, up to Keymill's own limit.
KM_RESULT km_hsm_find_size_limit(const km_hsm_key *key, size_t *out);

// ---- rate.c

typedef struct {
    double calls_per_second; // Of those that succeeded.
    uint64_t failed_calls;
} km_hsm_rate;

// Repeats a request with this many calls in flight, at most KM_LOCAL_WORKER_SESSIONS.
KM_RESULT km_hsm_measure_rate(const km_hsm_key *key, km_method_id method, unsigned in_flight, int64_t duration_us,
                              km_hsm_rate *out);
