// Memory for one request or frame: handed out piece by piece, then wiped and freed at once. Start with {0}.
#pragma once

#include "common/base/span.h"

typedef struct {
    struct km_arena_block *blocks;
    size_t used_bytes;
} km_arena;

// Zeroed memory, aligned for any type. Callers bound what they ask for; km_unpack does so for decoded messages.
void *km_arena_alloc(km_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define KM_ARENA_NEW(arena, type, count) ((type *)km_arena_alloc(arena, count, sizeof(type)))
// Bytes that are not zeroed, for a caller that is about to write them.
uint8_t *km_arena_reserve(km_arena *arena, size_t len) __attribute__((returns_nonnull));
// Keeps `len` bytes of the latest allocation, and takes back the rest, which must hold nothing secret.
void km_arena_shrink_last(km_arena *arena, const uint8_t *allocation, size_t len);
km_span km_arena_copy(km_arena *arena, km_span bytes);
// A copy with a NUL after it.
char *km_arena_text(km_arena *arena, km_span text) __attribute__((returns_nonnull));
char *km_arena_printf(km_arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3), returns_nonnull));
void km_arena_free(km_arena *arena);
