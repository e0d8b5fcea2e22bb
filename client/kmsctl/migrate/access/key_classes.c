#include "client/kmsctl/migrate/access/key_classes.h"

#include <stdlib.h>

#include "common/base/buffer.h"
#include "common/base/limits.h"

static const char *name_in_keymill(const km_key_naming *naming, km_key_pattern keys, km_arena *arena) {
    const char *name = km_arena_text(arena, keys.text);
    if (naming->only_these_keys && (keys.is_prefix || strcmp(km_name_list_seek(&naming->keys, name), name) != 0))
        return NULL;
    name = naming->new_name ?: km_arena_printf(arena, "%s%s", naming->prefix, name);
    if (strlen(name) > KM_MAX_NAME_BYTES)
        return NULL;

    const char *foreign = km_name_list_seek(&naming->foreign, name);
    if (!keys.is_prefix || strlen(name) == KM_MAX_NAME_BYTES)
        return strcmp(foreign, name) == 0 ? NULL : name;
    if (naming->shared || (*foreign && km_span_starts_with(km_span_of(foreign), name)))
        return NULL;
    return km_arena_printf(arena, "%s*", name);
}

static void append_pattern(km_buffer *patterns, km_key_pattern keys) {
    km_buffer_append(patterns, (km_span){(const uint8_t *)&keys, sizeof keys});
}

static int compare_patterns(const void *a, const void *b) {
    return km_key_pattern_compare(*(const km_key_pattern *)a, *(const km_key_pattern *)b);
}

km_key_classes km_key_classes_make(const km_acl_table *all_rules, const km_key_naming *naming, km_arena *arena) {
    KM_AUTO(km_buffer) found = {0};
    const km_key_pattern root = {.is_prefix = true};
    append_pattern(&found, root);
    for (size_t grant = 0; grant < KM_GRANT_COUNT; grant++)
        for (size_t i = 0; i < KM_MAX_GRANT_PATHS; i++)
            for (const km_acl_entry *entry = all_rules->entries[grant][i]; entry; entry = entry->next)
                append_pattern(&found, entry->keys);
    if (!name_in_keymill(naming, root, arena))
        for (size_t i = 0; i < naming->keys.count; i++)
            append_pattern(&found, (km_key_pattern){.text = km_span_of(naming->keys.names[i])});

    km_key_pattern *patterns = (km_key_pattern *)(void *)found.data;
    size_t count = found.len / sizeof *patterns;
    qsort(patterns, count, sizeof *patterns, compare_patterns);

    km_key_classes result = {.classes = KM_ARENA_NEW(arena, km_key_class, count)};
    const km_key_class *previous = NULL;
    for (const km_key_pattern *keys = patterns; keys < patterns + count; keys++) {
        if (previous && km_key_pattern_compare(previous->keys, *keys) == 0)
            continue;
        const km_key_class *parent = previous;
        while (parent && !km_key_pattern_covers(parent->keys, *keys))
            parent = parent->parent;
        previous = &result.classes[result.count];
        result.classes[result.count++] =
            (km_key_class){.keys = *keys, .parent = parent, .pattern = name_in_keymill(naming, *keys, arena)};
    }
    return result;
}
