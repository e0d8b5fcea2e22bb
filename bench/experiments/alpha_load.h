// Clients that sign without pause on one emulated card, through the Cryptech driver.
#pragma once

#include "bench/experiments/alpha_published.h"
#include "bench/process/child.h"
#include "worker/drivers/cryptech/driver.h"

// A key, an input, and the one signature that is right for them.
typedef struct {
    km_buffer der, input, signature;
} km_alpha_key;

KM_RESULT km_alpha_key_make(unsigned bits, km_alpha_key *out);
void km_alpha_key_free(km_alpha_key *key);

typedef struct km_alpha_load km_alpha_load;

// Starts an emulator with its files in `folder`, and logs the clients in. Borrows the key. Free *out in any case.
KM_RESULT km_alpha_load_open(const char *folder, const char *blinding, const km_alpha_key *key, size_t clients,
                             km_alpha_load **out);
// Starts a round, in which each client is timed for at least this long after a first signature that does not count.
KM_RESULT km_alpha_load_start(km_alpha_load *load, int64_t duration_us);
// Waits for the round's end.
KM_RESULT km_alpha_load_finish(km_alpha_load *load, double *signatures_per_second);
void km_alpha_load_free(km_alpha_load **load);
