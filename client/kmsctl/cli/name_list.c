#include "client/kmsctl/cli/name_list.h"

#include <stdlib.h>

#include "common/base/buffer.h"
#include "common/base/name.h"

void km_name_list_append(km_name_list *list, km_arena *arena, const char *name) {
    if (list->count == list->capacity) {
        list->capacity = KM_MAX(2 * list->capacity, 4);
        const char **names = KM_ARENA_NEW(arena, const char *, list->capacity);
        for (size_t i = 0; i < list->count; i++)
            names[i] = list->names[i];
        list->names = names;
    }
    list->names[list->count++] = name;
}

void km_name_list_add(km_name_list *list, km_arena *arena, const char *name) {
    if (!km_name_list_has(list, name))
        km_name_list_append(list, arena, name);
}

bool km_name_list_has(const km_name_list *list, const char *name) {
    return km_names_include(list->names, list->count, name);
}

bool km_name_list_equal(const km_name_list *a, const km_name_list *b) {
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (strcmp(a->names[i], b->names[i]) != 0)
            return false;
    return true;
}

const char *km_name_list_join(const km_name_list *list, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    for (size_t i = 0; i < list->count; i++)
        km_buffer_printf(&text, "%s%s", i ? ", " : "", list->names[i]);
    return km_arena_text(arena, km_buffer_span(&text));
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void km_name_list_sort(km_name_list *list) {
    if (list->count > 0)
        qsort(list->names, list->count, sizeof *list->names, compare_names);
}

const char *km_name_list_seek(const km_name_list *list, const char *text) {
    size_t low = 0, high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(list->names[middle], text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < list->count ? list->names[low] : "";
}
