#include "common/net/loop/budget.h"

#include <stdlib.h>

#include "common/base/memory.h"

enum { OVERSHOOT_DIVISOR = 8 };

static void on_asked(km_post *request) {
    km_budget *budget = KM_CONTAINER(request, km_budget, request);
    budget->is_asked = false;
    km_budget_make_room(budget, NULL);
}

void km_budget_open(km_budget *budget, size_t limit, km_budget_evict *evict, km_loop *loop, km_budget *sibling) {
    *budget = (km_budget){.limit = limit,
                          .evict = evict,
                          .loop = loop,
                          .next_sibling = sibling ? sibling->next_sibling : budget,
                          .total = sibling ? sibling->total : KM_NEW(atomic_size_t),
                          .request.run = on_asked};
    if (sibling)
        sibling->next_sibling = budget;
}

void km_budget_close(km_budget *budget) {
    km_budget_change(budget, budget->held, 0);
    km_budget *before = budget;
    while (before->next_sibling != budget)
        before = before->next_sibling;
    before->next_sibling = budget->next_sibling;
    if (before == budget)
        free(budget->total);
}

void km_budget_change(km_budget *budget, size_t before, size_t after) {
    if (before == after)
        return;
    atomic_store_explicit(&budget->held, budget->held + after - before, memory_order_relaxed);
    atomic_store_explicit(&budget->cannot_evict, false, memory_order_relaxed);
    atomic_fetch_add(budget->total, after - before);
}

bool km_budget_is_exceeded(const km_budget *budget) {
    return *budget->total > budget->limit;
}

// Of the other loops that may be able to evict, the one that holds the most. NULL unless that is over `at_least`.
static km_budget *largest_sibling(const km_budget *budget, size_t at_least) {
    km_budget *largest = NULL;
    for (km_budget *sibling = budget->next_sibling; sibling != budget; sibling = sibling->next_sibling) {
        size_t held = sibling->held;
        if (held > at_least && !sibling->cannot_evict) {
            largest = sibling;
            at_least = held;
        }
    }
    return largest;
}

static km_budget *choose_evictor(km_budget *budget) {
    bool is_far_over = *budget->total > budget->limit + budget->limit / OVERSHOOT_DIVISOR;
    return is_far_over ? budget : largest_sibling(budget, budget->held) ?: budget;
}

bool km_budget_must_evict(km_budget *budget) {
    return km_budget_is_exceeded(budget) && choose_evictor(budget) == budget;
}

void km_budget_make_room(km_budget *budget, const void *spared) {
    while (km_budget_is_exceeded(budget)) {
        km_budget *evictor = choose_evictor(budget);
        if (evictor == budget && budget->evict(budget, spared))
            continue;
        if (evictor == budget) {
            budget->cannot_evict = true;
            evictor = largest_sibling(budget, 0);
        }
        if (evictor && !atomic_exchange(&evictor->is_asked, true))
            km_loop_post(evictor->loop, &evictor->request);
        return;
    }
}
