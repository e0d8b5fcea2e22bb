// A list of names that grows in an arena. Start with {0}. It borrows the names.
#pragma once

#include "common/base/arena.h"

typedef struct {
    const char **names;
    size_t count, capacity;
} km_name_list;

void km_name_list_append(km_name_list *list, km_arena *arena, const char *name);
// Appends the name unless it is there.
void km_name_list_add(km_name_list *list, km_arena *arena, const char *name);
bool km_name_list_has(const km_name_list *list, const char *name);
bool km_name_list_equal(const km_name_list *a, const km_name_list *b);
// "a, b, c"
const char *km_name_list_join(const km_name_list *list, km_arena *arena);
void km_name_list_sort(km_name_list *list);
// In a sorted list: the first name that does not come before the text, or "".
const char *km_name_list_seek(const km_name_list *list, const char *text);
