#include "common/base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/memory.h"

// The first block is small enough for malloc's thread cache. Later ones grow fast, so that there are few.
enum { FIRST_BLOCK_BYTES = 960, LARGEST_BLOCK_BYTES = 64 * 1024 };

typedef struct km_arena_block {
    struct km_arena_block *next;
    size_t used;
    size_t size;
    alignas(max_align_t) uint8_t data[];
} block;

static __attribute__((noinline)) block *add_block(km_arena *arena, size_t needed) {
    size_t size = KM_MAX(needed, KM_MIN(FIRST_BLOCK_BYTES + 3 * arena->used_bytes, LARGEST_BLOCK_BYTES));
    block *added = malloc(sizeof *added + size);
    if (!added)
        km_panic("out of memory");
    *added = (block){.next = arena->blocks, .size = size};
    ASAN_POISON_MEMORY_REGION(added->data, size);
    arena->blocks = added;
    return added;
}

static size_t padded_size(size_t len) {
    return (len + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
}

uint8_t *km_arena_reserve(km_arena *arena, size_t len) {
    if (len > KM_MIB(1024))
        km_panic("an arena was asked for more than 1 GiB");

    size_t padded = padded_size(len);
    block *last = arena->blocks;
    if (!last || padded > last->size - last->used)
        last = add_block(arena, padded);

    uint8_t *memory = last->data + last->used;
    last->used += padded;
    arena->used_bytes += padded;
    ASAN_UNPOISON_MEMORY_REGION(memory, len);
    return memory;
}

void km_arena_shrink_last(km_arena *arena, const uint8_t *allocation, size_t len) {
    block *last = arena->blocks;
    size_t used = (size_t)(allocation - last->data) + padded_size(len);
    ASAN_POISON_MEMORY_REGION(allocation + len, (size_t)(last->data + last->used - allocation) - len);
    arena->used_bytes -= last->used - used;
    last->used = used;
}

void *km_arena_alloc(km_arena *arena, size_t count, size_t size) {
    size_t len = 0;
    if (__builtin_mul_overflow(count, size, &len))
        km_panic("an arena was asked for more than 1 GiB");
    return memset(km_arena_reserve(arena, len), 0, len);
}

char *km_arena_text(km_arena *arena, km_span text) {
    char *copy = (char *)km_arena_reserve(arena, text.len + 1);
    if (text.len > 0)
        memcpy(copy, text.data, text.len);
    copy[text.len] = '\0';
    return copy;
}

km_span km_arena_copy(km_arena *arena, km_span bytes) {
    return (km_span){(const uint8_t *)km_arena_text(arena, bytes), bytes.len};
}

char *km_arena_printf(km_arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    size_t size = (size_t)KM_MAX(len, 0) + 1;
    char *text = km_arena_alloc(arena, size, 1);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void km_arena_free(km_arena *arena) {
    for (block *next = NULL, *current = arena->blocks; current; current = next) {
        next = current->next;
        ASAN_UNPOISON_MEMORY_REGION(current->data, current->size);
        km_wipe(current->data, current->used);
        free(current);
    }
    *arena = (km_arena){0};
}
