// Allocation. Every size is bounded before it is asked for, so running out of memory ends the process.
#pragma once

#include "common/span.h"

// Zeroed memory, to be given to free.
void *km_alloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
#define KM_NEW(type) ((type *)km_alloc(1, sizeof(type)))
// A copy with a NUL after it, to be given to free.
char *km_text_copy(km_span text) __attribute__((malloc, returns_nonnull));

// Overwrites memory in a way that the compiler does not drop.
static inline void km_wipe(void *data, size_t len) {
    if (len > 0)
        explicit_bzero(data, len); // NOLINT(clang-analyzer-core.NonNullParamChecker): NULL has no length.
}

// Both keep a NUL after the bytes, so that text in a secret is also a C string.
km_secret km_secret_new(size_t len);
km_secret km_secret_copy(km_span bytes);

static inline km_span km_secret_span(const km_secret *secret) {
    return (km_span){secret->data, secret->len};
}
