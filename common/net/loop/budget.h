// A limit on bytes or calls that several loops share. Each loop has a km_budget of its own, which counts what that loop
// holds and knows how to give some of it up.
//
// Over the limit, the loop that holds the most makes room. So a peer that fills the budget through one thread cannot
// push out the clients of another. While that loop has yet to act, the total may pass the limit by an eighth. Beyond
// that, whichever loop grows makes room itself.
#pragma once

#include <stdatomic.h>

#include "common/net/loop/loop.h"

typedef struct km_budget km_budget;
// Gives up one thing other than `spared`, and tells km_budget_change. False if it has nothing to give up.
typedef bool km_budget_evict(km_budget *budget, const void *spared);

// Embed it. The fields are its own.
struct km_budget {
    size_t limit;
    km_budget_evict *evict;
    km_loop *loop;
    km_budget *next_sibling; // They form a ring.
    atomic_size_t *total;
    atomic_size_t held;
    atomic_bool cannot_evict; // Until what it holds changes.
    atomic_bool is_asked;
    km_post request;
};

// `sibling` is any budget that has the same limit already. Without siblings, `loop` may be NULL too. Open and close
// budgets only while none of their loops is running.
void km_budget_open(km_budget *budget, size_t limit, km_budget_evict *evict, km_loop *loop, km_budget *sibling);
void km_budget_close(km_budget *budget);

// These run on the budget's own loop.

// Something that counted as `before` now counts as `after`.
void km_budget_change(km_budget *budget, size_t before, size_t after);
bool km_budget_is_exceeded(const km_budget *budget);
// Whether it is exceeded, and this loop is the one to make room.
bool km_budget_must_evict(km_budget *budget);
// Evicts until the total is within the limit, or asks the loop that should. `spared` may be NULL.
void km_budget_make_room(km_budget *budget, const void *spared);
