#include "common/kmip/ttlv_binary.h"

#include <endian.h>

#include "common/base/utf8.h"

enum { ALIGNMENT_BYTES = 8 };

static size_t padded(size_t len) {
    return (len + ALIGNMENT_BYTES - 1) / ALIGNMENT_BYTES * ALIGNMENT_BYTES;
}

static size_t number_bytes(km_ttlv_type type) {
    return type == KM_TTLV_INTEGER || type == KM_TTLV_ENUMERATION || type == KM_TTLV_INTERVAL ? 4 : 8;
}

static uint64_t read_word(const uint8_t bytes[ALIGNMENT_BYTES]) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return be64toh(word);
}

static void write_word(uint8_t *at, uint64_t word) {
    word = htobe64(word);
    memcpy(at, &word, sizeof word);
}

uint64_t km_ttlv_message_bytes(const uint8_t header[KM_TTLV_HEADER_BYTES]) {
    return KM_TTLV_HEADER_BYTES + padded((uint32_t)read_word(header));
}

static KM_RESULT malformed(uint32_t tag, const char *problem) {
    return km_fail(KM_INVALID, "the message is malformed: the item with the tag 0x%06X %s", tag, problem);
}

// `value` is followed by its padding, so a whole word can be read even where the number has four bytes.
static KM_RESULT decode_number(km_span value, km_ttlv *item) {
    if (value.len != number_bytes(item->type))
        return malformed(item->tag, "has the wrong length for its type");
    uint64_t word = read_word(value.data);
    if (item->type == KM_TTLV_INTEGER)
        item->number = (int32_t)(word >> 32);
    else
        item->number = (int64_t)(value.len == sizeof word ? word : word >> 32);
    if (item->type == KM_TTLV_BOOLEAN && word > 1)
        return malformed(item->tag, "is a boolean that is neither 0 nor 1");
    return KM_SUCCESS;
}

static KM_RESULT decode_value(km_span value, km_ttlv *item) {
    if (!km_ttlv_type_has_bytes(item->type))
        return decode_number(value, item);
    if (item->type == KM_TTLV_BIG_INTEGER && value.len % ALIGNMENT_BYTES != 0)
        return malformed(item->tag, "has the wrong length for its type");
    if (item->type == KM_TTLV_TEXT && !km_utf8_valid(value))
        return malformed(item->tag, "is text that is not UTF-8, or that holds a NUL");
    item->bytes = value;
    return KM_SUCCESS;
}

// Takes the next item. It leaves a structure's fields in *value.
static KM_RESULT take_item(km_span *in, km_ttlv *item, km_span *value) {
    km_span header;
    KM_TRY(km_span_take(in, KM_TTLV_HEADER_BYTES, "header of an item", &header));
    uint64_t word = read_word(header.data);
    size_t len = (uint32_t)word;
    item->tag = (uint32_t)(word >> 40);
    item->type = (uint8_t)(word >> 32);
    if (item->type < KM_TTLV_STRUCTURE || item->type > KM_TTLV_TIME_MICROSECONDS)
        return malformed(item->tag, "has an unknown type");

    KM_TRY(km_span_take(in, padded(len), "value of an item", value));
    value->len = len;
    return item->type == KM_TTLV_STRUCTURE ? KM_SUCCESS : decode_value(*value, item);
}

km_status km_ttlv_decode(km_span message, km_arena *arena, km_ttlv **out) {
    // The structures that are open, and what is left of each. The first stands for the message.
    km_ttlv outside = {0};
    struct {
        km_ttlv *structure;
        km_span rest;
    } open[KM_TTLV_MAX_DEPTH + 1];
    open[0].structure = &outside;
    open[0].rest = message;

    size_t depth = 0, items = 0;
    do {
        if (++items > KM_TTLV_MAX_ITEMS)
            return km_fail(KM_INVALID, "the message has more than %d items", KM_TTLV_MAX_ITEMS);
        km_ttlv *item = KM_ARENA_NEW(arena, km_ttlv, 1);
        km_span fields;
        KM_TRY(take_item(&open[depth].rest, item, &fields));
        km_ttlv_append(open[depth].structure, item);

        if (item->type == KM_TTLV_STRUCTURE) {
            if (++depth > KM_TTLV_MAX_DEPTH)
                return km_fail(KM_INVALID, "the message is nested more than %d deep", KM_TTLV_MAX_DEPTH);
            open[depth].structure = item;
            open[depth].rest = fields;
        }
        while (depth > 0 && open[depth].rest.len == 0)
            depth--;
    } while (depth > 0);

    if (open[0].rest.len > 0)
        return km_fail(KM_INVALID, "the message is malformed: %zu bytes follow its end", open[0].rest.len);
    *out = outside.first;
    return KM_SUCCESS;
}

// NOLINTNEXTLINE(misc-no-recursion): the decoders bound the depth.
size_t km_ttlv_encoded_bytes(const km_ttlv *item) {
    if (item->type != KM_TTLV_STRUCTURE)
        return KM_TTLV_HEADER_BYTES + (km_ttlv_type_has_bytes(item->type) ? padded(item->bytes.len) : ALIGNMENT_BYTES);
    size_t bytes = KM_TTLV_HEADER_BYTES;
    for (const km_ttlv *field = item->first; field; field = field->next)
        bytes += km_ttlv_encoded_bytes(field);
    return bytes;
}

// Returns the end of what it wrote.
// NOLINTNEXTLINE(misc-no-recursion): the decoders bound the depth.
static uint8_t *write_item(const km_ttlv *item, uint8_t *at) {
    uint8_t *value = at + KM_TTLV_HEADER_BYTES;
    size_t len = 0;
    if (item->type == KM_TTLV_STRUCTURE) {
        for (const km_ttlv *field = item->first; field; field = field->next)
            len = (size_t)(write_item(field, value + len) - value);
    } else if (!km_ttlv_type_has_bytes(item->type)) {
        len = number_bytes(item->type);
        write_word(value, (uint64_t)item->number << (len == ALIGNMENT_BYTES ? 0 : 32));
    } else if (item->bytes.len > 0) {
        len = item->bytes.len;
        write_word(value + padded(len) - ALIGNMENT_BYTES, 0);
        memcpy(value, item->bytes.data, len);
    }
    write_word(at, (uint64_t)item->tag << 40 | (uint64_t)item->type << 32 | len);
    return value + padded(len);
}

void km_ttlv_encode(const km_ttlv *item, km_buffer *out) {
    size_t bytes = km_ttlv_encoded_bytes(item);
    write_item(item, km_buffer_reserve(out, bytes));
    out->len += bytes;
}
