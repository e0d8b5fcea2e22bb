#include "common/kmip/ttlv.h"

const char *km_ttlv_type_name(km_ttlv_type type) {
    static const char *const names[] = {
        [KM_TTLV_STRUCTURE] = "Structure",
        [KM_TTLV_INTEGER] = "Integer",
        [KM_TTLV_LONG_INTEGER] = "LongInteger",
        [KM_TTLV_BIG_INTEGER] = "BigInteger",
        [KM_TTLV_ENUMERATION] = "Enumeration",
        [KM_TTLV_BOOLEAN] = "Boolean",
        [KM_TTLV_TEXT] = "TextString",
        [KM_TTLV_BYTES] = "ByteString",
        [KM_TTLV_TIME] = "DateTime",
        [KM_TTLV_INTERVAL] = "Interval",
        [KM_TTLV_TIME_MICROSECONDS] = "DateTimeExtended",
    };
    return names[type];
}

void km_ttlv_append(km_ttlv *parent, km_ttlv *field) {
    if (parent->last)
        parent->last->next = field;
    else
        parent->first = field;
    parent->last = field;
}

static km_ttlv *add(km_arena *arena, km_ttlv *parent, uint32_t tag, km_ttlv_type type) {
    km_ttlv *item = KM_ARENA_NEW(arena, km_ttlv, 1);
    item->tag = tag;
    item->type = type;
    if (parent)
        km_ttlv_append(parent, item);
    return item;
}

km_ttlv *km_ttlv_add_structure(km_arena *arena, km_ttlv *parent, uint32_t tag) {
    return add(arena, parent, tag, KM_TTLV_STRUCTURE);
}

km_ttlv *km_ttlv_add_number(km_arena *arena, km_ttlv *parent, uint32_t tag, km_ttlv_type type, int64_t number) {
    km_ttlv *item = add(arena, parent, tag, type);
    item->number = number;
    return item;
}

km_ttlv *km_ttlv_add_span(km_arena *arena, km_ttlv *parent, uint32_t tag, km_ttlv_type type, km_span bytes) {
    km_ttlv *item = add(arena, parent, tag, type);
    item->bytes = bytes;
    return item;
}

static const km_ttlv *find_from(const km_ttlv *field, uint32_t tag) {
    while (field && field->tag != tag)
        field = field->next;
    return field;
}

const km_ttlv *km_ttlv_find(const km_ttlv *parent, uint32_t tag) {
    return parent ? find_from(parent->first, tag) : NULL;
}

static KM_RESULT refuse_field(uint32_t tag, const char *problem) {
    KM_AUTO(km_arena) arena = {0};
    return km_fail(KM_INVALID, "the field %s %s", km_kmip_tag_text(tag, &arena), problem);
}

km_status km_ttlv_check_type(const km_ttlv *item, km_ttlv_type type) {
    if (item->type == type)
        return KM_SUCCESS;
    KM_AUTO(km_arena) arena = {0};
    return refuse_field(item->tag, km_arena_printf(&arena, "must be of type %s, not %s", km_ttlv_type_name(type),
                                                   km_ttlv_type_name(item->type)));
}

km_status km_ttlv_optional(const km_ttlv *parent, uint32_t tag, km_ttlv_type type, const km_ttlv **out) {
    const km_ttlv *field = *out = km_ttlv_find(parent, tag);
    if (!field)
        return KM_SUCCESS;
    if (find_from(field->next, tag))
        return km_status_as(KM_INVALID, refuse_field(tag, "is given twice"));
    return km_ttlv_check_type(field, type);
}

km_status km_ttlv_required(const km_ttlv *parent, uint32_t tag, km_ttlv_type type, const km_ttlv **out) {
    KM_TRY(km_ttlv_optional(parent, tag, type, out));
    return *out ? KM_SUCCESS : km_status_as(KM_INVALID, refuse_field(tag, "is missing"));
}

km_status km_ttlv_check_tags(const km_ttlv *parent, const uint32_t *tags) {
    for (const km_ttlv *field = parent ? parent->first : NULL; field; field = field->next) {
        const uint32_t *known = tags;
        while (*known && *known != field->tag)
            known++;
        if (!*known)
            return refuse_field(field->tag, "is not supported here");
    }
    return KM_SUCCESS;
}
