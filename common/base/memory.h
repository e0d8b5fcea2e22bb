// Allocation. Every size is bounded before it is asked for, so running out of memory ends the process.
#pragma once

#include "common/base/span.h"

// Zeroed memory, to be given to free.
void *km_alloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
#define KM_NEW(type) ((type *)km_alloc(1, sizeof(type)))
// A copy with a NUL after it, to be given to free.
char *km_text_copy(km_span text) __attribute__((malloc, returns_nonnull));

// Overwrites memory in a way that the compiler does not drop.
static inline void km_wipe(void *data, size_t len) {
    if (__builtin_constant_p(len) && len > 0) {
        // This becomes a few stores, which have to stay because the assembly might read them.
        memset(data, 0, len);
        __asm__ volatile("" : : "r"(data) : "memory");
    } else if (len > 0) {
        explicit_bzero(data, len); // NOLINT(clang-analyzer-core.NonNullParamChecker): NULL has no length.
    }
}

// memcpy for at most 32 bytes, where a call would cost more than the copy. The two halves of a copy may overlap.
static inline void km_copy_short(uint8_t *to, const uint8_t *from, size_t len) {
    if (len >= 16) {
        memcpy(to, from, 16);
        memcpy(to + len - 16, from + len - 16, 16);
    } else if (len >= 8) {
        memcpy(to, from, 8);
        memcpy(to + len - 8, from + len - 8, 8);
    } else if (len >= 4) {
        memcpy(to, from, 4);
        memcpy(to + len - 4, from + len - 4, 4);
    } else if (len > 0) {
        to[0] = from[0];
        to[len / 2] = from[len / 2];
        to[len - 1] = from[len - 1];
    }
}

// Both keep a NUL after the bytes, so that text in a secret is also a C string.
km_secret km_secret_new(size_t len);
km_secret km_secret_copy(km_span bytes);

static inline km_span km_secret_span(const km_secret *secret) {
    return (km_span){secret->data, secret->len};
}

// Starts to bring memory into the CPU's cache. NULL does nothing.
static inline void km_prefetch(const void *memory, size_t bytes) {
    enum { LINE_BYTES = 64 };
    if (!memory)
        return;
    for (uintptr_t at = (uintptr_t)memory & -(uintptr_t)LINE_BYTES; at < (uintptr_t)memory + bytes; at += LINE_BYTES)
        __builtin_prefetch((const void *)at); // NOLINT(performance-no-int-to-ptr): it is never read through.
    __asm__ volatile(""); // Without it GCC finds that the function has no effect, and drops its calls.
}
