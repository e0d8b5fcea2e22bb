#include "common/kmip/ttlv_json.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/search.h"
#include "common/base/utf8.h"
#include "common/formats/json.h"
#include "common/formats/moment.h"

enum { BIG_INTEGER_UNIT_BYTES = 8, MAX_ATTRIBUTE_NAME_BYTES = 64, MASK_BITS = 32 };
// The years 1000 to 9999, which RFC 3339 and strftime write alike.
#define FIRST_TEXT_TIME INT64_C(-30610224000)
#define LAST_TEXT_TIME INT64_C(253402300799)

// The tag whose names an item's value has. In 1.x that of an attribute's value is the attribute's name, with spaces.
static uint32_t naming_tag(uint32_t tag, const km_ttlv *parent) {
    const km_ttlv *name = tag == KM_TAG_ATTRIBUTE_VALUE && parent ? parent->first : NULL;
    if (!name || name->tag != KM_TAG_ATTRIBUTE_NAME || name->type != KM_TTLV_TEXT ||
        name->bytes.len > MAX_ATTRIBUTE_NAME_BYTES)
        return tag;
    uint8_t joined[MAX_ATTRIBUTE_NAME_BYTES];
    size_t len = 0;
    for (size_t i = 0; i < name->bytes.len; i++)
        if (name->bytes.data[i] != ' ')
            joined[len++] = name->bytes.data[i];
    return km_kmip_tag_of((km_span){joined, len});
}

static bool is_wide(km_ttlv_type type) {
    return type == KM_TTLV_LONG_INTEGER || type == KM_TTLV_TIME || type == KM_TTLV_TIME_MICROSECONDS;
}

// "0x" and up to 16 digits.
static bool read_hex_number(km_span text, uint64_t *out) {
    char digits[2 * sizeof *out + 1];
    if (!km_span_starts_with(text, "0x") || !km_span_to_text(km_span_from(text, 2), digits, sizeof digits) ||
        !digits[0] || digits[strspn(digits, "0123456789abcdefABCDEF")])
        return false;
    *out = strtoull(digits, NULL, 16);
    return true;
}

static bool read_named_number(km_span text, uint32_t tag, uint32_t *out) {
    uint64_t number = 0;
    if (!read_hex_number(text, &number))
        return km_kmip_value_of(tag, text, out);
    *out = (uint32_t)number;
    return number <= UINT32_MAX;
}

// The names of its bits, with '|' between them.
static bool read_mask(km_span text, uint32_t tag, int64_t *out) {
    uint32_t mask = 0, names = 0;
    do {
        uint32_t bit = 0;
        if (++names > MASK_BITS || !read_named_number(km_span_trim(km_span_split(&text, '|')), tag, &bit))
            return false;
        mask |= bit;
    } while (text.len > 0);
    *out = (int32_t)mask;
    return true;
}

static bool read_time(km_span text, km_ttlv_type type, int64_t *out) {
    int64_t us = 0;
    if (type == KM_TTLV_LONG_INTEGER || km_moment_parse_date(text, &us).code != KM_OK)
        return false;
    *out = type == KM_TTLV_TIME ? us / KM_US_PER_SECOND : us;
    return true;
}

static bool read_number_text(km_span text, km_ttlv_type type, uint32_t tag, int64_t *out) {
    if (is_wide(type)) {
        uint64_t bits = 0;
        bool is_hex = read_hex_number(text, &bits);
        *out = (int64_t)bits;
        return is_hex || read_time(text, type, out);
    }
    if (type == KM_TTLV_INTEGER && km_kmip_is_mask(tag))
        return read_mask(text, tag, out);
    uint32_t bits = 0;
    bool valid = read_named_number(text, type == KM_TTLV_ENUMERATION ? tag : 0, &bits);
    *out = type == KM_TTLV_INTEGER ? (int32_t)bits : (int64_t)bits;
    return valid;
}

static bool fits(km_ttlv_type type, int64_t number) {
    if (type == KM_TTLV_BOOLEAN)
        return number == 0 || number == 1;
    if (type == KM_TTLV_INTEGER)
        return number >= INT32_MIN && number <= INT32_MAX;
    return is_wide(type) || (number >= 0 && number <= UINT32_MAX);
}

static bool read_number(const km_json *value, uint32_t tag, km_ttlv *item) {
    if (km_json_is(value, KM_JSON_BOOL)) {
        item->number = km_json_true(value);
        return item->type == KM_TTLV_BOOLEAN;
    }
    bool valid = km_json_is(value, KM_JSON_STRING) ? read_number_text(value->text, item->type, tag, &item->number)
                                                   : km_json_to_i64(value, &item->number);
    return valid && fits(item->type, item->number);
}

// A big integer gets its sign extended to the whole words that the binary form has.
static bool read_bytes(km_span digits, km_arena *arena, km_ttlv *item) {
    size_t len = digits.len / 2, extension = 0;
    if (item->type == KM_TTLV_BIG_INTEGER) {
        if (!km_span_starts_with(digits, "0x"))
            return false;
        digits = km_span_from(digits, 2);
        len--;
        extension = -len % BIG_INTEGER_UNIT_BYTES;
    }
    uint8_t *bytes = KM_ARENA_NEW(arena, uint8_t, extension + len);
    if (!km_hex_parse(digits, bytes + extension))
        return false;
    if (extension > 0 && bytes[extension] >= 0x80)
        memset(bytes, 0xff, extension);
    item->bytes = (km_span){bytes, extension + len};
    return true;
}

static bool read_leaf(const km_json *value, uint32_t tag, km_arena *arena, km_ttlv *item) {
    if (!km_ttlv_type_has_bytes(item->type))
        return read_number(value, tag, item);
    if (!km_json_is(value, KM_JSON_STRING))
        return false;
    item->bytes = value->text;
    return item->type == KM_TTLV_TEXT ? km_utf8_valid(value->text) : read_bytes(value->text, arena, item);
}

static KM_RESULT read_type(const km_json *name, km_ttlv_type *out) {
    for (*out = KM_TTLV_STRUCTURE; *out <= KM_TTLV_TIME_MICROSECONDS; ++*out)
        if (!name || km_span_is(km_json_string(name), km_ttlv_type_name(*out)))
            return KM_SUCCESS;
    return km_fail(KM_INVALID, "the message has the unknown type '%.*s'", KM_SHOW(km_json_string(name)));
}

typedef struct {
    km_arena *arena;
    size_t items;
} decoder;

static km_span tag_text(const km_json *object) {
    return km_json_string(km_json_get(object, "tag"));
}

// NOLINTNEXTLINE(misc-no-recursion): the JSON reader bounds the depth.
static KM_RESULT read_item(decoder *self, const km_json *object, uint32_t tag, km_ttlv *parent) {
    if (!tag)
        return km_fail(KM_INVALID, "the message has an item with the unknown tag '%.*s'", KM_SHOW(tag_text(object)));
    if (++self->items > KM_TTLV_MAX_ITEMS)
        return km_fail(KM_INVALID, "the message has more than %d items", KM_TTLV_MAX_ITEMS);
    km_ttlv *item = km_ttlv_add_structure(self->arena, NULL, tag);
    KM_TRY(read_type(km_json_get(object, "type"), &item->type));

    const km_json *value = km_json_get(object, "value");
    bool valid = item->type == KM_TTLV_STRUCTURE ? km_json_is(value, KM_JSON_ARRAY) || km_json_is(value, KM_JSON_NULL)
                                                 : read_leaf(value, naming_tag(tag, parent), self->arena, item);
    // The value is not quoted, because it may be a secret.
    if (!valid)
        return km_fail(KM_INVALID, "the value of %s is not a valid %s", km_kmip_tag_text(tag, self->arena),
                       km_ttlv_type_name(item->type));
    km_ttlv_append(parent, item);
    KM_JSON_EACH(field, value) {
        KM_TRY(read_item(self, field, km_kmip_tag_of(tag_text(field)), item));
    }
    return KM_SUCCESS;
}

// An object and its array make one level of TTLV, so the JSON reader's limit on depth is the right one.
_Static_assert(KM_JSON_MAX_DEPTH == 2 * KM_TTLV_MAX_DEPTH, "the two forms have different limits");

km_status km_ttlv_decode_json(km_span text, km_arena *arena, km_ttlv **out, uint32_t *operation) {
    const km_json *root = NULL;
    km_span_skip(&text, KM_BYTE_ORDER_MARK); // From curl --json @FILE.
    KM_TRY(km_json_parse_borrowing(text, "message", arena, &root));
    if (km_json_has_unfinished_pair(text))
        return km_fail(KM_INVALID, "the message has a string with half of a surrogate pair");
    *operation = 0;
    bool is_bare = km_kmip_value_of(KM_TAG_OPERATION, tag_text(root), operation);
    km_ttlv outside = {0};
    KM_TRY(read_item(&(decoder){.arena = arena}, root,
                     is_bare ? KM_TAG_REQUEST_PAYLOAD : km_kmip_tag_of(tag_text(root)), &outside));
    *out = outside.first;
    return KM_SUCCESS;
}

static void write_bytes(const km_ttlv *item, km_buffer *out) {
    if (item->type == KM_TTLV_TEXT) {
        km_json_quote(out, item->bytes);
        return;
    }
    km_buffer_append_text(out, item->type == KM_TTLV_BIG_INTEGER ? "\"0x" : "\"");
    km_hex_encode(item->bytes, out);
    km_buffer_append_byte(out, '"');
}

static void write_number(const km_ttlv *item, uint32_t tag, km_buffer *out) {
    const char *name = item->type == KM_TTLV_ENUMERATION ? km_kmip_value_name(tag, (uint32_t)item->number) : NULL;
    if (name)
        km_json_put_text(out, NULL, name);
    else if (item->type == KM_TTLV_ENUMERATION)
        km_buffer_printf(out, "\"0x%08" PRIX32 "\"", (uint32_t)item->number);
    else if (item->type == KM_TTLV_BOOLEAN)
        km_json_put_bool(out, NULL, item->number != 0);
    else if (item->type == KM_TTLV_TIME && item->number >= FIRST_TEXT_TIME && item->number <= LAST_TEXT_TIME)
        km_json_put_time(out, NULL, item->number);
    else if (is_wide(item->type))
        km_buffer_printf(out, "\"0x%016" PRIX64 "\"", (uint64_t)item->number);
    else
        km_json_put_int(out, NULL, item->number);
}

// The order of the members matters: Cosmian's client needs the type before the value.
// NOLINTNEXTLINE(misc-no-recursion): the decoders bound the depth.
static void write_item(const km_ttlv *item, const char *name, const km_ttlv *parent, km_buffer *out) {
    KM_AUTO(km_arena) arena = {0};
    km_json_begin_object(out, NULL);
    km_json_put_text(out, "tag", name ? name : km_kmip_tag_text(item->tag, &arena));
    km_json_put_text(out, "type", km_ttlv_type_name(item->type));
    KM_JSON_PUT_NAME(out, "value");
    if (item->type == KM_TTLV_STRUCTURE) {
        km_json_begin_array(out, NULL);
        for (const km_ttlv *field = item->first; field; field = field->next)
            write_item(field, NULL, item, out);
        km_json_end_array(out);
    } else if (km_ttlv_type_has_bytes(item->type)) {
        write_bytes(item, out);
    } else {
        write_number(item, naming_tag(item->tag, parent), out);
    }
    km_json_end_object(out);
}

void km_ttlv_encode_json(const km_ttlv *item, const char *name, km_buffer *out) {
    write_item(item, name, NULL, out);
}
