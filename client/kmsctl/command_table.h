// Every kmsctl command. The help, the man pages and shell completion all read this table.
#pragma once

#include "client/kmsctl/command.h"

typedef struct {
    const char *title;
    const km_command *commands;
} km_command_group;

// Ends with {0}.
extern const km_command_group km_command_groups[];

// Walks all commands in the table's order. NULL gives the first, and the last gives NULL.
const km_command *km_command_next(const km_command *command);
// The command with its own options and those of its traits. It lives in the arena.
km_command_line km_command_describe(const km_command *command, km_arena *arena);
