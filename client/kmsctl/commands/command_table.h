// Every kmsctl command. The help, the man pages and shell completion all read this table.
#pragma once

#include "client/kmsctl/cli/command.h"

typedef struct {
    const char *title;
    const km_command *commands;
} km_command_group;

// Ends with {0}. Neighbours with the same title are shown as one.
extern const km_command_group km_command_groups[];

// Walks all commands in the table's order. NULL gives the first, and the last gives NULL.
const km_command *km_command_next(const km_command *command);
// How many of the words, which end with NULL, begin the command's name. *rest is what is left of the name.
size_t km_command_shared_words(const km_command *command, const char *const *words, km_span *rest);
// The command with the longest name that the words begin with, or NULL. *depth is how many words were understood.
const km_command *km_command_find(const char *const *words, size_t *depth);
// The command with its own options and those of its traits. It lives in the arena.
km_command_line km_command_describe(const km_command *command, km_arena *arena);
