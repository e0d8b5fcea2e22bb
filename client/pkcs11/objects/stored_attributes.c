#include "client/pkcs11/objects/stored_attributes.h"

#include "common/base/name.h"
#include "common/formats/encoding.h"

#define VENDOR "x"
#define VERSION "pkcs11-version"
#define SUBJECT "pkcs11-subject"
#define FLAG "pkcs11-flag"

static const char *const attribute_names[] = {
    VERSION, KM_CK_STORED_ID, KM_CK_STORED_LABEL, KM_CK_STORED_PUBLIC_LABEL, SUBJECT, KM_CK_STORED_CERTIFIED_KEY};
static const char *const flag_names[] = {"no-sign",   "no-verify",        "no-encrypt", "no-decrypt", "no-derive",
                                         "no-modify", "no-public-object", "readable",   "session"};

static bool is_named(const Pb__Attribute *attribute, const char *name) {
    return strcmp(attribute->vendor, VENDOR) == 0 && strcmp(attribute->name, name) == 0;
}

// ---- Reading

static km_span text_of(const Pb__Key *key, const char *name) {
    for (size_t i = 0; i < key->n_attributes; i++)
        if (is_named(key->attributes[i], name))
            return km_attribute_value_bytes(key->attributes[i]->value);
    return (km_span){0};
}

static km_span bytes_of(const Pb__Key *key, const char *name, size_t max_bytes, km_arena *arena) {
    km_span hex = text_of(key, name);
    if (hex.len == 0 || hex.len > 2 * max_bytes)
        return (km_span){0};
    uint8_t *bytes = km_arena_reserve(arena, hex.len / 2);
    return km_hex_parse(hex, bytes) ? (km_span){bytes, hex.len / 2} : (km_span){0};
}

static uint32_t version_of(km_span digits) {
    uint64_t number = 0;
    return km_span_to_u64(digits, &number) && number <= UINT32_MAX ? (uint32_t)number : 0;
}

km_ck_stored km_ck_stored_read(const Pb__Key *key, km_arena *arena) {
    km_ck_stored stored = {.version = version_of(text_of(key, VERSION)),
                           .id = bytes_of(key, KM_CK_STORED_ID, KM_CK_MAX_ID_BYTES, arena),
                           .label = text_of(key, KM_CK_STORED_LABEL),
                           .public_label = text_of(key, KM_CK_STORED_PUBLIC_LABEL),
                           .subject = bytes_of(key, SUBJECT, KM_CK_MAX_SUBJECT_BYTES, arena),
                           .certified_key = text_of(key, KM_CK_STORED_CERTIFIED_KEY)};
    for (size_t i = 0; i < key->n_attributes; i++)
        for (size_t bit = 0; bit < KM_COUNT(flag_names) && is_named(key->attributes[i], FLAG); bit++)
            if (km_span_is(km_attribute_value_bytes(key->attributes[i]->value), flag_names[bit]))
                stored.flags |= 1U << bit;
    return stored;
}

// ---- Writing

km_ck_stored km_ck_stored_of(const km_ck_object *object, const km_ck_object *public_half) {
    km_ck_stored stored = {.version = 1, .flags = KM_CK_SESSION_KEY | (object->flags & KM_CK_READABLE)};
    if (object->on_token)
        stored = (km_ck_stored){
            .version = 1, .id = object->id, .label = object->label, .subject = object->subject, .flags = object->flags};

    if (public_half) {
        stored.flags |= public_half->flags;
        stored.public_label = km_span_equal(public_half->label, object->label) ? (km_span){0} : public_half->label;
    } else if (km_ck_class_of(object) == CKO_PRIVATE_KEY) {
        stored.flags |= KM_CK_NO_PUBLIC_OBJECT;
    } else if (km_ck_class_of(object) == CKO_CERTIFICATE) {
        stored.certified_key = km_ck_key_of_version_label(object->id);
    }
    return stored;
}

Pb__Attribute *km_ck_stored_attribute(const char *name, km_span text, km_arena *arena) {
    Pb__Attribute *attribute = km_pb_new(arena, &pb__attribute__descriptor);
    attribute->vendor = VENDOR;
    attribute->name = name;
    attribute->value = km_attribute_value_of_bytes(arena, KM_TTLV_TEXT, text);
    return attribute;
}

static void add(km_attributes *list, const char *name, km_span text, km_arena *arena) {
    if (text.len > 0)
        km_attributes_append(arena, list, km_ck_stored_attribute(name, text, arena));
}

km_attributes km_ck_stored_attributes(const km_ck_stored *stored, km_arena *arena) {
    km_attributes list = {0};
    if (stored->version)
        add(&list, VERSION, km_span_of(km_arena_printf(arena, "%u", stored->version)), arena);
    add(&list, KM_CK_STORED_ID, km_span_of(km_hex_text(stored->id, arena)), arena);
    add(&list, KM_CK_STORED_LABEL, stored->label, arena);
    add(&list, KM_CK_STORED_PUBLIC_LABEL, stored->public_label, arena);
    add(&list, SUBJECT, km_span_of(km_hex_text(stored->subject, arena)), arena);
    add(&list, KM_CK_STORED_CERTIFIED_KEY, stored->certified_key, arena);
    for (size_t bit = 0; bit < KM_COUNT(flag_names); bit++)
        if (stored->flags & (1U << bit))
            add(&list, FLAG, km_span_of(flag_names[bit]), arena);
    return list;
}

// A flag that a later release has added is left as it is.
static bool is_known(const Pb__Attribute *attribute) {
    if (strcmp(attribute->vendor, VENDOR) != 0)
        return false;
    if (is_named(attribute, FLAG) && attribute->value && km_attribute_value_type(attribute->value) == KM_TTLV_TEXT)
        return km_names_include(flag_names, KM_COUNT(flag_names), attribute->value->text);
    return km_names_include(attribute_names, KM_COUNT(attribute_names), attribute->name);
}

// It edits only what differs, so that it undoes no other client's change to something else.
Pb__AttributeEdit **km_ck_stored_edits(const Pb__Key *key, const km_ck_stored *stored, km_arena *arena, size_t *count) {
    km_attributes present = KM_ATTRIBUTES_OF(key), wanted = km_ck_stored_attributes(stored, arena);
    Pb__AttributeEdit **edits = KM_ARENA_NEW(arena, Pb__AttributeEdit *, present.count + wanted.count);
    *count = 0;
    for (size_t i = 0; i < present.count; i++) {
        if (!is_known(present.items[i]) || km_attributes_include(wanted, present.items[i]))
            continue;
        Pb__AttributeEdit *edit =
            km_attribute_edit_new(arena, PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_DELETE, present.items[i]);
        km_attribute_edit_choose_current(edit, present.items[i]);
        edits[(*count)++] = edit;
    }
    for (size_t i = 0; i < wanted.count; i++) {
        // Setting a value, unlike adding it, leaves just one when two clients race to give the first.
        bool is_flag = is_named(wanted.items[i], FLAG);
        if (!km_attributes_include(present, wanted.items[i]))
            edits[(*count)++] = km_attribute_edit_new(arena,
                                                      is_flag ? PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_ADD
                                                              : PB__ATTRIBUTE_ACTION__ATTRIBUTE_ACTION_SET,
                                                      wanted.items[i]);
    }
    return edits;
}

// ---- The labels of versions

km_span km_ck_version_label(const char *key_name, uint32_t version, km_arena *arena) {
    return km_span_of(km_arena_printf(arena, "%s:v%u", key_name, version));
}

bool km_ck_version_label_parse(km_span text, km_span *key_name, uint32_t *version) {
    km_span rest = text;
    km_span name = km_span_split(&rest, ':');
    km_span number = km_span_split(&rest, ':');
    *version = km_span_starts_with(number, "v") ? version_of(km_span_from(number, 1)) : 0;
    *key_name = name;
    return *version > 0 && km_name_valid(name);
}

km_span km_ck_key_of_version_label(km_span text) {
    km_span name;
    uint32_t version = 0;
    return km_ck_version_label_parse(text, &name, &version) ? name : (km_span){0};
}
