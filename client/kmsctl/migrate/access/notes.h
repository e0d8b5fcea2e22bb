// What the access file cannot express, for its reviewer.
#pragma once

#include "common/base/arena.h"

// Begins the detail of a note on something that Keymill allows and Vault did not.
#define KM_WIDER "wider than in Vault: "

typedef struct km_access_note {
    const char *subject; // "policy app" or "role approle/ci", as Vault names it.
    const char *detail;
    struct km_access_note *next;
} km_access_note;

// Start with {.arena = arena}.
typedef struct {
    km_arena *arena;
    km_access_note *first, *last;
    size_t count;
} km_notes;

// The texts are made printable.
void km_notes_add(km_notes *notes, const char *subject, const char *format, ...) __attribute__((format(printf, 3, 4)));
