// It uses libyaml's events. libyaml's own loader bounds neither the depth nor aliases, and allows a name twice.
#include "client/kmsctl/formats/yaml_tree.h"

#include <stdlib.h>
#include <yaml.h>

#include "client/kmsctl/formats/json_as_yaml.h"
#include "common/base/search.h"
#include "common/base/utf8.h"

#define MERGE_NAME "<<"
#define QUOTE_STARS "put a pattern that begins with '*' in quotes"

typedef struct {
    size_t values, bytes;
} size;

typedef struct {
    const char *name;
    km_yaml value;
    size expanded;
} anchor;

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event; // The next one that is to be handled.
    km_span text;
    km_arena *arena;
    size_t line; // Of the event, or of a failure.
    size total;
    anchor *anchors;
    size_t anchor_count;
} reader;

static size_t line_at(km_span text, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < KM_MIN(offset, text.len); i++)
        line += text.data[i] == '\n';
    return line;
}

static km_span text_of_line(km_span text, size_t number) {
    for (size_t i = 1; i < number; i++)
        km_span_split(&text, '\n');
    return km_span_split(&text, '\n');
}

// What text that was copied from elsewhere brings with it. NULL if the line has none of it.
static const char *pasting_mistake(km_span line) {
    line = km_span_trim(line);
    if (km_span_starts_with(line, "```"))
        return "this line is Markdown; take it out";
    if (km_span_starts_with(line, "//"))
        return "a comment begins with '#', not with '//'";
    if (km_span_contains(line, "\xC2\xA0"))
        return "this line has a no-break space (U+00A0); use a plain space";
    return NULL;
}

static KM_RESULT syntax_error(reader *r) {
    const yaml_parser_t *parser = &r->parser;
    if (!parser->problem)
        km_panic("libyaml ran out of memory");
    if (parser->error == YAML_READER_ERROR) {
        r->line = line_at(r->text, parser->problem_offset);
        return km_fail(KM_INVALID, "%s; save the file as plain text in UTF-8", parser->problem);
    }

    r->line = parser->problem_mark.line + 1;
    // libyaml often notices only on the line after the mistake, or later still if that is on the first line.
    const size_t suspects[] = {1, KM_MAX(r->line - 1, 1), r->line};
    for (size_t i = 0; i < KM_COUNT(suspects); i++) {
        const char *mistake = pasting_mistake(text_of_line(r->text, suspects[i]));
        if (mistake) {
            r->line = suspects[i];
            return km_fail(KM_INVALID, "%s (%s)", mistake, parser->problem);
        }
    }
    if (!parser->context)
        return km_fail(KM_INVALID, "this is neither YAML nor JSON: %s", parser->problem);
    if (strcmp(parser->context, "while scanning an alias") == 0)
        return km_fail(KM_INVALID, "YAML takes this '*' for an alias; " QUOTE_STARS);
    if (km_span_starts_with(km_span_from(text_of_line(r->text, r->line), parser->problem_mark.column), "\t"))
        return km_fail(KM_INVALID, "YAML allows no tab here; indent with spaces");
    return km_fail(KM_INVALID, "this is neither YAML nor JSON: %s %s from line %zu", parser->problem, parser->context,
                   parser->context_mark.line + 1);
}

static KM_RESULT advance(reader *r) {
    yaml_event_delete(&r->event);
    if (!yaml_parser_parse(&r->parser, &r->event))
        return syntax_error(r);
    r->line = r->event.start_mark.line + 1;
    return KM_SUCCESS;
}

static KM_RESULT count(reader *r, size more) {
    r->total.values += more.values;
    r->total.bytes += more.bytes;
    if (r->total.values > KM_YAML_MAX_VALUES || r->total.bytes > KM_YAML_MAX_BYTES)
        return km_fail(KM_INVALID, "with its aliases expanded, the file is over the limit of %d values or %d MiB",
                       KM_YAML_MAX_VALUES, KM_YAML_MAX_BYTES >> 20);
    return KM_SUCCESS;
}

// An anchor is known only once its value has ended, so no value can hold itself.
static KM_RESULT read_alias(reader *r, km_yaml *out) {
    const char *name = (const char *)r->event.data.alias.anchor;
    for (size_t i = r->anchor_count; i-- > 0;) {
        if (strcmp(r->anchors[i].name, name) != 0)
            continue;
        *out = r->anchors[i].value;
        out->line = (uint32_t)r->line;
        return count(r, r->anchors[i].expanded);
    }
    return km_fail(KM_INVALID, "no anchor '&%.64s' comes before this alias; " QUOTE_STARS, name);
}

static KM_RESULT read_scalar(reader *r, km_yaml *out) {
    km_span text = {r->event.data.scalar.value, r->event.data.scalar.length};
    KM_TRY(count(r, (size){.bytes = text.len}));
    if (!km_utf8_valid(text))
        return km_fail(KM_INVALID, "text cannot hold a NUL");

    static const char *const nulls[] = {"", "~", "null", "Null", "NULL"};
    out->kind = KM_YAML_SCALAR;
    out->text = km_arena_text(r->arena, text);
    for (size_t i = 0; i < KM_COUNT(nulls); i++)
        if (r->event.data.scalar.plain_implicit && km_span_is(text, nulls[i]))
            out->kind = KM_YAML_NULL;
    return KM_SUCCESS;
}

// A map's member while it is being read. Of those with one name, the lowest rank wins; the map's own have rank 0.
typedef struct {
    km_yaml value;
    size_t rank;
} member;

static void add_member(km_buffer *members, km_yaml value, size_t rank) {
    member added = {value, rank};
    km_buffer_append(members, (km_span){(const uint8_t *)&added, sizeof added});
}

static int compare_members(const void *left, const void *right) {
    const member *a = left, *b = right;
    int order = strcmp(a->value.name, b->value.name);
    if (order != 0)
        return order;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (int)a->value.line - (int)b->value.line;
}

static KM_RESULT merge(reader *r, const km_yaml *source, km_buffer *members) {
    bool is_list = source->kind == KM_YAML_LIST;
    for (size_t i = 0; i < (is_list ? source->count : 1); i++) {
        const km_yaml *map = is_list ? &source->items[i] : source;
        if (map->kind != KM_YAML_MAP) {
            r->line = source->line;
            return km_fail(KM_INVALID, "'" MERGE_NAME "' takes a map, or a list of maps");
        }
        for (size_t j = 0; j < map->count; j++)
            add_member(members, map->items[j], i + 1);
    }
    return KM_SUCCESS;
}

static KM_RESULT finish_map(reader *r, km_buffer *gathered, km_yaml *out) {
    member *members = (member *)(void *)gathered->data;
    size_t total = gathered->len / sizeof *members;
    if (total > 0)
        qsort(members, total, sizeof *members, compare_members);

    km_yaml *items = KM_ARENA_NEW(r->arena, km_yaml, total);
    for (size_t i = 0; i < total; i++) {
        const km_yaml *value = &members[i].value;
        bool repeats = i > 0 && strcmp(value->name, members[i - 1].value.name) == 0;
        if (repeats && members[i].rank == 0) {
            r->line = value->line;
            return km_fail(KM_INVALID, "'%.128s' is given twice; it is also on line %u", value->name,
                           members[i - 1].value.line);
        }
        if (!repeats && strcmp(value->name, MERGE_NAME) != 0)
            items[out->count++] = *value;
    }
    out->items = items;
    return KM_SUCCESS;
}

static KM_RESULT read_value(reader *r, size_t depth, km_yaml *out);

static KM_RESULT read_map(reader *r, size_t depth, km_yaml *out) {
    KM_AUTO(km_buffer) members = {0};
    out->kind = KM_YAML_MAP;
    KM_TRY(advance(r));
    while (r->event.type != YAML_MAPPING_END_EVENT) {
        km_yaml name, value;
        KM_TRY(read_value(r, depth + 1, &name));
        if (!name.text) {
            r->line = name.line;
            return km_fail(KM_INVALID, "a name must be text, not a list or a map");
        }
        KM_TRY(read_value(r, depth + 1, &value));
        value.name = name.text;
        value.line = name.line;
        add_member(&members, value, 0);
        if (strcmp(name.text, MERGE_NAME) == 0)
            KM_TRY(merge(r, &value, &members));
    }
    return finish_map(r, &members, out);
}

static KM_RESULT read_list(reader *r, size_t depth, km_yaml *out) {
    KM_AUTO(km_buffer) items = {0};
    out->kind = KM_YAML_LIST;
    KM_TRY(advance(r));
    for (; r->event.type != YAML_SEQUENCE_END_EVENT; out->count++) {
        km_yaml item;
        KM_TRY(read_value(r, depth + 1, &item));
        km_buffer_append(&items, (km_span){(const uint8_t *)&item, sizeof item});
    }
    km_yaml *kept = KM_ARENA_NEW(r->arena, km_yaml, out->count);
    out->items = items.len > 0 ? memcpy(kept, items.data, items.len) : kept;
    return KM_SUCCESS;
}

// Reads all but an alias, and stops at the value's last event. *anchor_name is left alone if it has none.
static KM_RESULT read_content(reader *r, size_t depth, km_yaml *out, const char **anchor_name) {
    const yaml_event_t *event = &r->event;
    const yaml_char_t *name = event->data.scalar.anchor, *tag = event->data.scalar.tag;
    if (event->type == YAML_SEQUENCE_START_EVENT)
        name = event->data.sequence_start.anchor, tag = event->data.sequence_start.tag;
    if (event->type == YAML_MAPPING_START_EVENT)
        name = event->data.mapping_start.anchor, tag = event->data.mapping_start.tag;
    if (tag)
        return km_fail(KM_INVALID, "YAML's tags are not supported; put text that begins with '!' in quotes");
    if (name)
        *anchor_name = km_arena_text(r->arena, km_span_of((const char *)name));

    KM_TRY(count(r, (size){.values = 1}));
    if (event->type == YAML_SCALAR_EVENT)
        return read_scalar(r, out);
    if (depth == KM_YAML_MAX_DEPTH)
        return km_fail(KM_INVALID, "the file is nested deeper than the limit of %d levels", KM_YAML_MAX_DEPTH);
    return event->type == YAML_MAPPING_START_EVENT ? read_map(r, depth, out) : read_list(r, depth, out);
}

static KM_RESULT read_value(reader *r, size_t depth, km_yaml *out) {
    *out = (km_yaml){.line = (uint32_t)r->line};
    size before = r->total;
    const char *name = NULL;
    KM_TRY(r->event.type == YAML_ALIAS_EVENT ? read_alias(r, out) : read_content(r, depth, out, &name));

    if (name && r->anchor_count == KM_YAML_MAX_ANCHORS)
        return km_fail(KM_INVALID, "the file is over the limit of %d anchors", KM_YAML_MAX_ANCHORS);
    if (name) {
        size expanded = {r->total.values - before.values, r->total.bytes - before.bytes};
        r->anchors[r->anchor_count++] = (anchor){.name = name, .value = *out, .expanded = expanded};
    }
    return advance(r);
}

// Empty documents, such as a last "---" makes, do not count.
static KM_RESULT read_stream(reader *r, km_yaml *out) {
    *out = (km_yaml){.kind = KM_YAML_NULL, .line = 1, .text = ""};
    KM_TRY(advance(r));
    KM_TRY(advance(r));
    while (r->event.type == YAML_DOCUMENT_START_EVENT) {
        size_t start = r->line;
        km_yaml document;
        KM_TRY(advance(r));
        KM_TRY(read_value(r, 0, &document));
        if (document.kind != KM_YAML_NULL && out->kind != KM_YAML_NULL) {
            r->line = start;
            return km_fail(KM_INVALID, "a second document begins here; a file holds only one");
        }
        if (document.kind != KM_YAML_NULL)
            *out = document;
        KM_TRY(advance(r));
    }
    return KM_SUCCESS;
}

km_status km_yaml_parse(km_span text, km_arena *arena, km_yaml *out, size_t *line) {
    KM_AUTO(km_buffer) rewritten = {0};
    if (km_json_as_yaml(text, &rewritten))
        text = km_buffer_span(&rewritten);

    reader r = {.text = text, .arena = arena, .anchors = KM_ARENA_NEW(arena, anchor, KM_YAML_MAX_ANCHORS)};
    if (!yaml_parser_initialize(&r.parser))
        km_panic("libyaml ran out of memory");
    yaml_parser_set_encoding(&r.parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&r.parser, text.len > 0 ? text.data : (const uint8_t *)"", text.len);
    km_status status = read_stream(&r, out);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    *line = r.line;
    return status;
}

const km_yaml *km_yaml_get(const km_yaml *map, const char *name) {
    for (size_t i = 0; map->kind == KM_YAML_MAP && i < map->count; i++)
        if (strcmp(map->items[i].name, name) == 0)
            return &map->items[i];
    return NULL;
}
