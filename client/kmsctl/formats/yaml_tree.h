// Reading one YAML or JSON document into a tree that knows its lines. Scalars stay text: the caller knows which type it
// wants, so "no" and "1e3" are never taken for anything else.
#pragma once

#include "common/base/arena.h"

// An alias counts as all that it stands for, both in values and in bytes.
enum {
    KM_YAML_MAX_BYTES = 32 << 20,
    KM_YAML_MAX_VALUES = 2000000,
    KM_YAML_MAX_DEPTH = 16,
    KM_YAML_MAX_ANCHORS = 1000,
};

typedef enum { KM_YAML_NULL, KM_YAML_SCALAR, KM_YAML_LIST, KM_YAML_MAP } km_yaml_kind;

typedef struct km_yaml km_yaml;
struct km_yaml {
    km_yaml_kind kind;
    uint32_t line;
    const char *name; // Of a map's member, whose line is that of its name.
    const char *text; // Of a scalar or a null: UTF-8 without a NUL.
    // A map's members are in the order of their names, no two of which are equal. "<<" has been merged.
    const km_yaml *items;
    size_t count;
};

// The tree lives in the arena. A failure sets *line, which starts from 1.
KM_RESULT km_yaml_parse(km_span text, km_arena *arena, km_yaml *out, size_t *line);
// NULL if the map has no such member.
const km_yaml *km_yaml_get(const km_yaml *map, const char *name);
