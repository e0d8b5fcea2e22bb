// Usually malloc keeps large blocks on its heaps, since mapping each afresh costs more than encrypting it. But each
// thread's heap then stays as large as it has ever been, holes included, and no bound counts that.
#include "coordinator/memory/heap_trimmer.h"

#include <malloc.h>

#include "common/net/nng/nng_workarounds.h"
#include "common/system/process.h"

enum { REVIEW_PERIOD_MS = 50, STEADY_REVIEWS_PER_TRIM = 20 };

static void review(void *context) {
    km_heap_trimmer *self = context;
    uint64_t resident_bytes = km_process_resident_bytes();
    bool should_trim = resident_bytes > self->limit_bytes / (self->is_trimming ? 8 : 4);
    if (should_trim != self->is_trimming)
        km_nng_keep_large_blocks(!should_trim);
    self->is_trimming = should_trim;
    if (!should_trim)
        return;

    // A steady process would only fault the same pages in again, so it is spared while it has room.
    bool has_grown = resident_bytes > self->trimmed_bytes + self->limit_bytes / 64;
    bool is_near_limit = resident_bytes > self->limit_bytes / 2;
    self->reviews_since_trim++;
    if (has_grown || is_near_limit || self->reviews_since_trim >= STEADY_REVIEWS_PER_TRIM) {
        malloc_trim(0);
        self->trimmed_bytes = km_process_resident_bytes();
        self->reviews_since_trim = 0;
    }
}

void km_heap_trimmer_start(km_heap_trimmer *trimmer, km_loop *loop, size_t limit_bytes) {
    *trimmer = (km_heap_trimmer){.limit_bytes = limit_bytes};
    if (limit_bytes == 0)
        return;
    km_timer_init(&trimmer->review, loop, review, trimmer);
    km_timer_repeat(&trimmer->review, REVIEW_PERIOD_MS);
}
