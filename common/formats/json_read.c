// Builds the tree from yajl's callbacks. yajl reads the text's outline, and the strings come from the text itself.
#include "common/formats/json.h"

#include <stdalign.h>
#include <yajl/yajl_parse.h>

#include "common/formats/json_outline.h"

typedef struct {
    km_arena *arena;
    km_json_outline *outline;
    bool borrows;
    km_json *root;
    struct {
        km_json *container;
        km_json **end;
    } open[KM_JSON_MAX_DEPTH];
    size_t depth;
    size_t values;
    km_span name;
} reader;

// yajl's own memory comes from the arena too: it holds pieces of the text, and so has to be wiped.
typedef struct {
    alignas(max_align_t) size_t size;
} allocation;

static void *allocate(void *arena, size_t size) {
    allocation *header = km_arena_alloc(arena, 1, sizeof *header + size);
    header->size = size;
    return header + 1;
}

static void *reallocate(void *arena, void *old, size_t size) {
    void *grown = allocate(arena, size);
    return old ? memcpy(grown, old, KM_MIN(size, ((allocation *)old)[-1].size)) : grown;
}

static void release(void *arena, void *memory) {
    (void)arena;
    (void)memory;
}

// Adds a value to the innermost open container. Returns NULL when there are too many values.
static km_json *add_value(reader *r, km_json_kind kind, km_span text) {
    r->values++;
    if (r->values > KM_JSON_MAX_VALUES)
        return NULL;
    km_json *value = (km_json *)(void *)km_arena_reserve(r->arena, sizeof *value);
    *value = (km_json){.kind = kind, .name = r->name, .text = text};
    r->name = km_span_of("");

    if (r->depth == 0) {
        r->root = value;
        return value;
    }
    r->open[r->depth - 1].container->count++;
    *r->open[r->depth - 1].end = value;
    r->open[r->depth - 1].end = &value->next;
    return value;
}

static int on_null(void *r) {
    return add_value(r, KM_JSON_NULL, km_span_of("")) != NULL;
}

static int on_bool(void *r, int value) {
    return add_value(r, KM_JSON_BOOL, km_span_of(value ? "true" : "false")) != NULL;
}

static int on_number(void *context, const char *text, size_t len) {
    reader *r = context;
    return add_value(r, KM_JSON_NUMBER, km_arena_copy(r->arena, (km_span){(const uint8_t *)text, len})) != NULL;
}

// A string that was left in the outline for its escapes is not empty, since every escape stands for a character.
static km_span keep_string(reader *r, km_span parsed) {
    if (parsed.len > 0)
        return km_arena_copy(r->arena, parsed);
    km_span plain = km_json_outline_take_string(r->outline);
    return r->borrows ? plain : km_arena_copy(r->arena, plain);
}

static int on_string(void *context, const uint8_t *text, size_t len) {
    reader *r = context;
    return add_value(r, KM_JSON_STRING, keep_string(r, (km_span){text, len})) != NULL;
}

static int on_name(void *context, const uint8_t *text, size_t len) {
    reader *r = context;
    r->name = keep_string(r, (km_span){text, len});
    return true;
}

static bool open_container(reader *r, km_json_kind kind) {
    if (r->depth == KM_JSON_MAX_DEPTH)
        return false;
    km_json *container = add_value(r, kind, km_span_of(""));
    if (!container)
        return false;
    r->open[r->depth].container = container;
    r->open[r->depth].end = &container->first;
    r->depth++;
    return true;
}

static int on_object(void *r) {
    return open_container(r, KM_JSON_OBJECT);
}

static int on_array(void *r) {
    return open_container(r, KM_JSON_ARRAY);
}

static int on_end(void *context) {
    reader *r = context;
    r->depth--;
    return true;
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_bool,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_object,
    .yajl_map_key = on_name,
    .yajl_end_map = on_end,
    .yajl_start_array = on_array,
    .yajl_end_array = on_end,
};

static KM_RESULT parse(km_json_outline *outline, km_span source, bool borrows, const char *what, km_arena *arena,
                       const km_json **out) {
    if (source.len > KM_JSON_MAX_BYTES)
        return km_fail(KM_INVALID, "the %s is over the limit of %d MiB for JSON", what, KM_JSON_MAX_BYTES >> 20);

    // Each value can have a name and a string.
    km_json_outline_make(outline, source, 2 * (size_t)KM_JSON_MAX_VALUES);
    km_span text = km_buffer_span(&outline->text);

    reader r; // Its stack of open containers is left unset, since clearing it would cost every request.
    r.arena = arena;
    r.outline = outline;
    r.borrows = borrows;
    r.root = NULL;
    r.depth = 0;
    r.values = 0;
    r.name = km_span_of("");
    yajl_alloc_funcs memory = {.malloc = allocate, .realloc = reallocate, .free = release, .ctx = arena};
    yajl_handle parser = yajl_alloc(&callbacks, &memory, &r);
    yajl_config(parser, yajl_dont_validate_strings, 1);
    // Trailing text is checked for below. So only a bare number needs yajl_complete_parse, which allocates 2 KiB.
    yajl_config(parser, yajl_allow_trailing_garbage, 1);

    yajl_status result = text.len > 0 ? yajl_parse(parser, text.data, text.len) : yajl_status_ok;
    size_t taken = text.len > 0 ? yajl_get_bytes_consumed(parser) : 0;
    if (result == yajl_status_error)
        return km_fail(KM_INVALID, "the %s is not JSON: there is a mistake near byte %zu", what,
                       km_json_outline_source_offset(outline, taken));
    if (result == yajl_status_client_canceled && r.values > KM_JSON_MAX_VALUES)
        return km_fail(KM_INVALID, "the %s is over the limit of %d JSON values", what, KM_JSON_MAX_VALUES);
    if (result == yajl_status_client_canceled)
        return km_fail(KM_INVALID, "the %s is nested deeper than the limit of %d levels", what, KM_JSON_MAX_DEPTH);

    if (!r.root)
        result = yajl_complete_parse(parser);
    if (result != yajl_status_ok || !r.root || r.depth > 0)
        return km_fail(KM_INVALID, "the %s is not JSON: it ends too soon", what);
    if (km_span_trim(km_span_from(text, taken)).len > 0)
        return km_fail(KM_INVALID, "the %s is not JSON: more follows its end at byte %zu", what,
                       km_json_outline_source_offset(outline, taken));
    *out = r.root;
    return KM_SUCCESS;
}

typedef struct {
    km_json_outline *outline;
    km_span text;
    const char *what;
    km_arena *arena;
    const km_json **out;
} parse_job;

static KM_RESULT parse_with_copies(void *context) {
    const parse_job *job = context;
    return parse(job->outline, job->text, false, job->what, job->arena, job->out);
}

// libkeymill comes here. If a panic were caught further out, the outline would not be wiped.
km_status km_json_parse(km_span text, const char *what, km_arena *arena, const km_json **out) {
    KM_AUTO(km_json_outline) outline = {0};
    return km_catch_panic(parse_with_copies, &(parse_job){&outline, text, what, arena, out});
}

km_status km_json_parse_borrowing(km_span text, const char *what, km_arena *arena, const km_json **out) {
    KM_AUTO(km_json_outline) outline = {0};
    return parse(&outline, text, true, what, arena, out);
}

const km_json *km_json_get(const km_json *object, const char *name) {
    if (!km_json_is(object, KM_JSON_OBJECT))
        return NULL;
    km_span wanted = km_span_of(name);
    const km_json *found = NULL;
    KM_JSON_EACH(member, object) {
        if (km_span_equal(member->name, wanted))
            found = member;
    }
    return found;
}

bool km_json_to_i64(const km_json *value, int64_t *out) {
    if (!km_json_is(value, KM_JSON_NUMBER))
        return false;
    bool negative = value->text.data[0] == '-';
    km_span digits = negative ? km_span_from(value->text, 1) : value->text;
    uint64_t limit = negative ? (uint64_t)INT64_MAX + 1 : INT64_MAX;
    uint64_t magnitude = 0;
    if (!km_span_to_u64(digits, &magnitude) || magnitude > limit)
        return false;
    *out = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

static bool is_surrogate_escape(km_span text, const char *second_digits) {
    return text.len >= 6 && km_span_starts_with(text, "\\u") && (text.data[2] | 0x20) == 'd' &&
           strchr(second_digits, text.data[3]);
}

bool km_json_has_unfinished_pair(km_span text) {
    while (text.len > 0) {
        if (is_surrogate_escape(text, "89abAB") && !is_surrogate_escape(km_span_from(text, 6), "cdefCDEF"))
            return true;
        text = km_span_from(text, text.data[0] == '\\' ? 2 : 1);
    }
    return false;
}
