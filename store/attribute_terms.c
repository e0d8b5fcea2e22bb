#include "store/attribute_terms.h"

#include <openssl/evp.h>

#include "common/objects/object_name.h"
#include "store/sql.h"

// It stands in for an attribute's name, in the term that every key in the index has.
#define ANY_ATTRIBUTE "(attributes)"

static int64_t term_of(const char *namespace, const char *vendor, const char *name, const char *field,
                       const Pb__AttributeValue *value) {
    KM_AUTO(km_buffer) message = {0};
    const km_value *parts =
        KM_VALUES(km_text_value(namespace), km_text_value(vendor), km_text_value(name), km_text_value(field),
                  km_number_value(value ? value->kind_case : 0), km_number_value(km_attribute_value_number(value)),
                  km_bytes_value(km_attribute_value_bytes(value)));
    for (; parts->type != KM_SQL_END; parts++)
        km_buffer_append_sized(&message, km_value_span(parts));

    uint8_t digest[EVP_MAX_MD_SIZE];
    if (!EVP_Q_digest(NULL, "SHA2-256", NULL, message.data, message.len, digest, NULL))
        km_panic("SHA-256 failed");
    uint64_t term = 0;
    for (size_t i = 0; i < sizeof term; i++)
        term = term << 8 | digest[i];
    return (int64_t)term;
}

int64_t km_term_of_name(const char *namespace, const Pb__AttributeValue *name_value) {
    return term_of(namespace, "", km_kmip_tag_name(KM_TAG_NAME), km_kmip_tag_name(KM_TAG_NAME_VALUE), name_value);
}

bool km_terms_include(km_terms terms, int64_t term) {
    for (size_t i = 0; i < terms.count; i++)
        if (terms.items[i] == term)
            return true;
    return false;
}

static km_terms room_for(km_attributes list, km_arena *arena) {
    size_t room = 1 + list.count;
    for (size_t i = 0; i < list.count; i++)
        room += list.items[i]->n_fields;
    return (km_terms){.items = KM_ARENA_NEW(arena, int64_t, room)};
}

static void add(km_terms *terms, int64_t term) {
    if (!km_terms_include(*terms, term))
        terms->items[terms->count++] = term;
}

// Times are searched by range. KMIP's own numbers, such as a length, tell few keys apart and would triple the table.
static bool is_indexed(const Pb__Attribute *attribute, const Pb__AttributeValue *value) {
    km_ttlv_type type = value ? km_attribute_value_type(value) : KM_TTLV_STRUCTURE;
    if (type == KM_TTLV_STRUCTURE || type == KM_TTLV_TIME || type == KM_TTLV_TIME_MICROSECONDS)
        return false;
    return km_ttlv_type_has_bytes(type) || attribute->vendor[0] || km_attribute_is(attribute, KM_TAG_OBJECT_TYPE);
}

static void add_attribute(km_terms *terms, const char *namespace, const Pb__Attribute *attribute) {
    if (is_indexed(attribute, attribute->value))
        add(terms, term_of(namespace, attribute->vendor, attribute->name, "", attribute->value));
    for (size_t i = 0; i < attribute->n_fields; i++) {
        const Pb__AttributeField *field = attribute->fields[i];
        if (is_indexed(attribute, field->value))
            add(terms, term_of(namespace, attribute->vendor, attribute->name, field->name, field->value));
    }
}

km_terms km_terms_of_key(const char *namespace, const Pb__Key *key, km_arena *arena) {
    if (key->state > PB__KEY_STATE__KEY_STATE_DISABLED || key->n_attributes == 0)
        return (km_terms){0};
    km_terms terms = room_for(KM_ATTRIBUTES_OF(key), arena);
    add(&terms, term_of(namespace, "", ANY_ATTRIBUTE, "", NULL));
    for (size_t i = 0; i < key->n_attributes; i++)
        add_attribute(&terms, namespace, key->attributes[i]);
    return terms;
}

// The terms of two fields may come from two instances, so they do not show that one instance has both.
static bool is_decided_by_term(const Pb__Attribute *wanted) {
    return is_indexed(wanted, wanted->n_fields == 1 ? wanted->fields[0]->value : wanted->value);
}

int64_t km_index_object_type(km_attributes list) {
    return km_attributes_number(list, KM_TAG_OBJECT_TYPE);
}

km_filter_terms km_terms_of_filter(const char *namespace, km_attributes filter, km_arena *arena) {
    const Pb__Attribute *type = km_attributes_find(filter, KM_TAG_OBJECT_TYPE);
    km_filter_terms out = {
        .terms = room_for(filter, arena), .object_type = km_index_object_type(filter), .exact = true};
    for (size_t i = 0; i < filter.count; i++) {
        out.exact = out.exact && is_decided_by_term(filter.items[i]);
        if (filter.items[i] != type)
            add_attribute(&out.terms, namespace, filter.items[i]);
    }

    if (out.terms.count == 0 && type)
        add_attribute(&out.terms, namespace, type);
    if (out.terms.count == 0)
        add(&out.terms, term_of(namespace, "", ANY_ATTRIBUTE, "", NULL));
    return out;
}

km_span km_index_name_prefix(km_span name) {
    if (!km_span_starts_with(name, KM_OBJECT_NAME_PREFIX))
        return (km_span){0};
    km_span rest = km_span_from(name, strlen(KM_OBJECT_NAME_PREFIX));
    const uint8_t *dot = rest.len > 0 ? memchr(rest.data, '.', rest.len) : NULL;
    return dot ? (km_span){name.data, (size_t)(dot + 1 - name.data)} : (km_span){0};
}
