#include "coordinator/control/objects/search_area.h"

#include <stdlib.h>

#include "common/objects/object_name.h"

enum { MAX_SCOPES = 10000 };

static bool starts_with(const char *text, const char *prefix) {
    return km_span_starts_with(km_span_of(text), prefix);
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

// Returns how many are left.
static size_t sort_and_drop_repeats(const char **texts, size_t count) {
    qsort(texts, count, sizeof *texts, compare_texts);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || strcmp(texts[kept - 1], texts[i]) != 0)
            texts[kept++] = texts[i];
    return kept;
}

typedef struct {
    const char **items;
    size_t count;
} text_list;

// What the caller's patterns leave of the names that start with the search's prefix.
typedef struct {
    text_list names;  // Whole names.
    text_list scoped; // Values of km_index_name_prefix.
    text_list open;   // Starts of names that do not tell the scope.
} reach;

static void append(text_list *list, const char *text) {
    list->items[list->count++] = text;
}

static void add_pattern(reach *found, km_span pattern, const char *name_prefix, km_arena *arena) {
    km_span rest = pattern;
    const char *start = km_arena_text(arena, km_span_split(&rest, '*'));
    if (strlen(start) == pattern.len) {
        if (starts_with(start, name_prefix))
            append(&found->names, start);
        return;
    }

    if (starts_with(name_prefix, start))
        start = name_prefix;
    else if (!starts_with(start, name_prefix))
        return;
    km_span prefix = km_index_name_prefix(km_span_of(start));
    // Other names than these are all under the empty prefix. So is one like "kmip.x", which has no second dot.
    append(&found->scoped, km_arena_text(arena, prefix));
    if (prefix.len == 0 && (starts_with(start, KM_OBJECT_NAME_PREFIX) || starts_with(KM_OBJECT_NAME_PREFIX, start)))
        append(&found->open, start);
}

static reach reach_of(km_handler_context *context, const char *name_prefix) {
    km_span *patterns = NULL;
    size_t count = km_grants_key_patterns(context->grants, KM_METHOD_SEARCH_KEYS, context->arena, &patterns);
    reach found = {.names.items = KM_ARENA_NEW(context->arena, const char *, count),
                   .scoped.items = KM_ARENA_NEW(context->arena, const char *, count),
                   .open.items = KM_ARENA_NEW(context->arena, const char *, count)};
    for (size_t i = 0; i < count; i++)
        add_pattern(&found, patterns[i], name_prefix, context->arena);
    return found;
}

static bool starts_with_any(const char *text, text_list starts) {
    for (size_t i = 0; i < starts.count; i++)
        if (starts_with(text, starts.items[i]))
            return true;
    return false;
}

km_status km_search_area_find(km_handler_context *context, const char *name_prefix, int64_t term, km_search_area *out) {
    reach found = reach_of(context, name_prefix);
    text_list in_use = {0};
    if (found.open.count > 0)
        KM_TRY(km_store_list_index_prefixes(context->store, term, MAX_SCOPES + 1, context->arena, &in_use.items,
                                            &in_use.count));
    if (in_use.count > MAX_SCOPES)
        return km_fail(KM_PRECONDITION,
                       "a search looks at no more than %d scopes; name the scope in its prefix, or in the policy",
                       MAX_SCOPES);

    text_list prefixes = {.items = KM_ARENA_NEW(context->arena, const char *, found.scoped.count + in_use.count)};
    for (size_t i = 0; i < found.scoped.count + in_use.count; i++) {
        const char *prefix = i < in_use.count ? in_use.items[i] : found.scoped.items[i - in_use.count];
        if ((i >= in_use.count || starts_with_any(prefix, found.open)) &&
            !km_grants_deny_prefix(context->grants, KM_METHOD_SEARCH_KEYS, km_span_of(prefix)))
            append(&prefixes, prefix);
    }
    *out = (km_search_area){.namespace = context->namespace,
                            .prefixes = prefixes.items,
                            .prefix_count = sort_and_drop_repeats(prefixes.items, prefixes.count),
                            .names = found.names.items};

    size_t name_count = sort_and_drop_repeats(found.names.items, found.names.count);
    for (size_t i = 0; i < name_count; i++) {
        const char *prefix = km_arena_text(context->arena, km_index_name_prefix(km_span_of(out->names[i])));
        if (!bsearch(&prefix, out->prefixes, out->prefix_count, sizeof prefix, compare_texts))
            out->names[out->name_count++] = out->names[i];
    }
    return KM_SUCCESS;
}
