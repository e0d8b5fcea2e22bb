#include "client/kmsctl/migrate/acl/hcl.h"

#include <ctype.h>

#include "common/base/buffer.h"
#include "common/base/search.h"

typedef struct {
    km_span rest;
    size_t line;
    km_arena *arena;
} reader;

static KM_RESULT unexpected(const reader *in, const char *what) {
    return km_fail(KM_INVALID, "line %zu: %s", in->line, what);
}

// 0 at the end.
static uint8_t peek(const reader *in) {
    return in->rest.len > 0 ? in->rest.data[0] : 0;
}

static void advance(reader *in) {
    if (peek(in) == '\n')
        in->line++;
    in->rest = km_span_from(in->rest, 1);
}

static KM_RESULT skip_space(reader *in) {
    for (;;) {
        if (km_span_skip(&in->rest, "#") || km_span_skip(&in->rest, "//")) {
            while (peek(in) && peek(in) != '\n')
                advance(in);
        } else if (km_span_skip(&in->rest, "/*")) {
            for (; !km_span_skip(&in->rest, "*/"); advance(in))
                if (!peek(in))
                    return unexpected(in, "a comment does not end");
        } else if (isspace(peek(in))) {
            advance(in);
        } else {
            return KM_SUCCESS;
        }
    }
}

static km_span keep(reader *in, km_span text) {
    return km_span_of(km_arena_text(in->arena, text));
}

// After the opening quote.
static KM_RESULT read_string(reader *in, km_span *out) {
    KM_AUTO(km_buffer) text = {0};
    for (; !km_span_skip(&in->rest, "\""); advance(in)) {
        if (!peek(in) || peek(in) == '\n')
            return unexpected(in, "a string does not end");
        if (km_span_skip(&in->rest, "${"))
            return unexpected(in, "interpolation is not supported");
        if (km_span_skip(&in->rest, "\\") && peek(in) != '"' && peek(in) != '\\')
            return unexpected(in, "only the escapes \\\" and \\\\ are supported");
        km_buffer_append_byte(&text, peek(in));
    }
    *out = keep(in, km_buffer_span(&text));
    return KM_SUCCESS;
}

// A string, or a name, number or boolean without quotes.
static KM_RESULT read_word(reader *in, km_span *out) {
    if (km_span_skip(&in->rest, "\""))
        return read_string(in, out);
    km_span word = {in->rest.data, 0};
    for (; isalnum(peek(in)) || (peek(in) && strchr("_-.", peek(in))); advance(in))
        word.len++;
    if (word.len == 0)
        return unexpected(in, peek(in) ? "expected a name or a value" : "the text ends too early");
    *out = keep(in, word);
    return KM_SUCCESS;
}

static KM_RESULT read_value(reader *in, size_t depth, km_json *value);

// What follows a member's name: `= value`, or a block after any number of labels.
// NOLINTNEXTLINE(misc-no-recursion): read_value limits the depth.
static KM_RESULT read_member(reader *in, size_t depth, km_json *member) {
    KM_TRY(read_word(in, &member->name));
    KM_TRY(skip_space(in));
    if (km_span_skip(&in->rest, "="))
        return read_value(in, depth, member);
    for (; peek(in) != '{'; depth++) {
        member->kind = KM_JSON_OBJECT;
        member->count = 1;
        member->first = KM_ARENA_NEW(in->arena, km_json, 1);
        member = member->first;
        KM_TRY(read_word(in, &member->name));
        KM_TRY(skip_space(in));
    }
    return read_value(in, depth, member);
}

// The members or items up to `end`, which is 0 for the whole document.
// NOLINTNEXTLINE(misc-no-recursion)
static KM_RESULT read_children(reader *in, size_t depth, uint8_t end, km_json *parent) {
    parent->kind = end == ']' ? KM_JSON_ARRAY : KM_JSON_OBJECT;
    KM_TRY(skip_space(in));
    for (km_json **link = &parent->first; peek(in) != end; link = &(*link)->next) {
        *link = KM_ARENA_NEW(in->arena, km_json, 1);
        parent->count++;
        KM_TRY(end == ']' ? read_value(in, depth + 1, *link) : read_member(in, depth + 1, *link));
        KM_TRY(skip_space(in));
        if (km_span_skip(&in->rest, ","))
            KM_TRY(skip_space(in));
        else if (end == ']' && peek(in) != end)
            return unexpected(in, "expected ',' or ']'");
    }
    advance(in);
    return KM_SUCCESS;
}

// NOLINTNEXTLINE(misc-no-recursion)
static KM_RESULT read_value(reader *in, size_t depth, km_json *value) {
    if (depth > KM_HCL_MAX_DEPTH)
        return unexpected(in, "the text is nested too deeply");
    KM_TRY(skip_space(in));
    if (km_span_skip(&in->rest, "{"))
        return read_children(in, depth, '}', value);
    if (km_span_skip(&in->rest, "["))
        return read_children(in, depth, ']', value);
    value->kind = KM_JSON_STRING;
    return read_word(in, &value->text);
}

km_status km_hcl_parse(km_span text, km_arena *arena, const km_json **out) {
    if (text.len > KM_HCL_MAX_BYTES)
        return km_fail(KM_INVALID, "the text is larger than %d bytes", KM_HCL_MAX_BYTES);
    if (text.len > 0 && memchr(text.data, 0, text.len))
        return km_fail(KM_INVALID, "the text holds a NUL");
    reader in = {.rest = text, .line = 1, .arena = arena};
    km_json *root = KM_ARENA_NEW(arena, km_json, 1);
    KM_TRY(read_children(&in, 0, 0, root));
    *out = root;
    return KM_SUCCESS;
}
