// Keeping keys out of swap and out of core dumps.
#pragma once

#include "common/base/status.h"

// Zeroed pages of their own, for root and wrapping keys. They are so few that even the smallest limit locks them.
void *km_locked_alloc(size_t size) __attribute__((returns_nonnull));
// Wipes them too.
void km_locked_free(void *memory, size_t size);

// Locks every page that the process has or will touch, since OpenSSL keeps its contexts on the ordinary heap.
// Fails, and locks nothing, if the limit on locked memory could later make an allocation fail.
KM_RESULT km_lock_all_memory(void);
// Why the process needs no such lock, as things stand now. NULL if it could be swapped, or if there is no telling.
const char *km_why_never_swapped(void);
