// JSON Lines. The parser checks a line and gives its tree, which has no offsets. So the tree is then walked in step
// with the text, which is known to be JSON by then, to learn where each value stands.
#include "client/kmsctl/data/record.h"
#include "common/formats/json.h"

static void skip_punctuation(km_span *text) {
    while (text->len > 0 && (text->data[0] <= ' ' || text->data[0] == ',' || text->data[0] == ':'))
        *text = km_span_from(*text, 1);
}

static km_span take_string(km_span *text) {
    skip_punctuation(text);
    size_t len = 1;
    while (len < text->len && text->data[len] != '"')
        len += text->data[len] == '\\' ? 2 : 1;
    km_span string = {text->data, KM_MIN(len + 1, text->len)};
    *text = km_span_from(*text, string.len);
    return string;
}

// Takes the text of the value. It is inside an object, so something follows it.
// NOLINTNEXTLINE(misc-no-recursion): the parser has limited the depth.
static km_span take_value(km_span *text, const km_json *value) {
    if (value->kind == KM_JSON_STRING)
        return take_string(text);
    skip_punctuation(text);
    const km_span start = *text;
    if (value->kind == KM_JSON_OBJECT || value->kind == KM_JSON_ARRAY) {
        *text = km_span_from(*text, 1);
        KM_JSON_EACH(item, value) {
            if (value->kind == KM_JSON_OBJECT)
                take_string(text);
            take_value(text, item);
        }
        skip_punctuation(text);
        *text = km_span_from(*text, 1);
    } else {
        *text = km_span_from(*text, value->kind == KM_JSON_NULL ? strlen("null") : value->text.len);
    }
    return (km_span){start.data, start.len - text->len};
}

static KM_RESULT keep_value(const char *name, const km_json *value, km_span raw, km_record_value *out) {
    static const km_value_kind kinds[] = {
        [KM_JSON_NULL] = KM_VALUE_NULL,   [KM_JSON_BOOL] = KM_VALUE_OTHER,  [KM_JSON_NUMBER] = KM_VALUE_NUMBER,
        [KM_JSON_STRING] = KM_VALUE_TEXT, [KM_JSON_ARRAY] = KM_VALUE_OTHER, [KM_JSON_OBJECT] = KM_VALUE_OTHER,
    };
    if (out->kind != KM_VALUE_MISSING)
        return km_fail(KM_INVALID, "the field '%.64s' is there twice; remove or rename one", name);
    if (value->kind == KM_JSON_STRING && km_json_has_unfinished_pair(raw))
        return km_fail(KM_INVALID, "the field '%.64s' has half of a \\u surrogate pair, which is no character", name);
    *out = (km_record_value){.kind = kinds[value->kind], .raw = raw, .text = value->text};
    return KM_SUCCESS;
}

// Looks at every member, so that a second match is found too. A dot in the path may also be part of a member's name.
// NOLINTNEXTLINE(misc-no-recursion): the parser has limited the depth.
static KM_RESULT find(const char *name, km_span path, const km_json *object, km_span text, km_record_value *out) {
    text = km_span_from(text, 1);
    KM_JSON_EACH(member, object) {
        take_string(&text);
        km_span raw = take_value(&text, member), rest = km_span_from(path, member->name.len);
        if (member->name.len > path.len || !km_span_equal(member->name, (km_span){path.data, member->name.len}))
            continue;
        if (rest.len == 0)
            KM_TRY(keep_value(name, member, raw, out));
        else if (rest.data[0] != '.' || member->kind == KM_JSON_NULL)
            continue;
        else if (member->kind == KM_JSON_OBJECT)
            KM_TRY(find(name, km_span_from(rest, 1), member, raw, out));
        else if (member->kind == KM_JSON_ARRAY)
            return km_fail(KM_INVALID, "the field '%.64s' would be inside an array; name the array, with --values json",
                           name);
    }
    return KM_SUCCESS;
}

static KM_RESULT read_line(km_record_reader *reader, km_span text, bool at_end, km_arena *arena, km_record *out) {
    out->raw = km_record_first_line(text, at_end);
    km_span line = km_span_trim(out->raw);
    if (line.len == 0)
        return KM_SUCCESS;
    if (memchr(line.data, '\0', line.len))
        return km_fail(KM_INVALID, "it has NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8");
    if (line.data[0] != '{' || line.len == 1)
        return km_fail(KM_INVALID, "--field needs one whole JSON object on each line ('jq -c' writes that); "
                                   "for CSV, use --column");

    const km_json *object = NULL;
    KM_TRY(km_json_parse_borrowing(line, "line", arena, &object));
    out->values = KM_ARENA_NEW(arena, km_record_value, reader->name_count);
    for (size_t i = 0; i < reader->name_count; i++)
        KM_TRY(find(reader->names[i], km_span_of(reader->names[i]), object, line, &out->values[i]));
    return KM_SUCCESS;
}

static void put_string(const km_record_reader *reader, const km_record_value *old, km_span text, km_buffer *out) {
    (void)reader;
    (void)old;
    km_json_quote(out, text);
}

const km_record_format km_jsonl_format = {.value_noun = "field", .read = read_line, .put_text = put_string};
