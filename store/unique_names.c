#include "store/unique_names.h"

#include "common/base/name.h"
#include "common/objects/object_name.h"
#include "common/objects/object_use.h"
#include "store/attribute_terms.h"
#include "store/sql.h"

// PyKMIP gives one of these to each object that has no Name of its own, and Barbican never sets another.
static const char *const default_names[] = {"Symmetric Key", "Secret Data", "Opaque Object",
                                            "Public Key",    "Private Key", "X.509 Certificate"};

// The NameValue, if the attribute is a Name.
static const Pb__AttributeValue *name_in(const Pb__Attribute *attribute) {
    return km_attribute_is(attribute, KM_TAG_NAME) ? km_attribute_field(attribute, KM_TAG_NAME_VALUE) : NULL;
}

static bool has_name(const Pb__Key *key, km_span name) {
    for (size_t i = 0; i < key->n_attributes; i++)
        if (name_in(key->attributes[i]) && km_span_equal(km_attribute_value_bytes(name_in(key->attributes[i])), name))
            return true;
    return false;
}

static bool is_private_and_public(const Pb__Key *first, const Pb__Key *second) {
    return km_attributes_number(KM_ATTRIBUTES_OF(first), KM_TAG_OBJECT_TYPE) == KM_KMIP_OBJECT_TYPE_PRIVATE_KEY &&
           km_attributes_number(KM_ATTRIBUTES_OF(second), KM_TAG_OBJECT_TYPE) == KM_KMIP_OBJECT_TYPE_PUBLIC_KEY;
}

// A Name among the common attributes of Create Key Pair goes to both halves, so those may share one.
static bool competes_for_names(const km_stored_key *stored, const km_stored_key *other) {
    return km_key_is_object(other->key) && other->key->state <= PB__KEY_STATE__KEY_STATE_DISABLED &&
           strcmp(other->namespace, stored->namespace) == 0 &&
           km_span_equal(km_object_name_scope(km_span_of(other->key->name)),
                         km_object_name_scope(km_span_of(stored->key->name))) &&
           !is_private_and_public(stored->key, other->key) && !is_private_and_public(other->key, stored->key);
}

static bool must_be_unique(const Pb__Key *key, const Pb__AttributeValue *name) {
    return name && km_key_is_object(key) && key->state <= PB__KEY_STATE__KEY_STATE_DISABLED &&
           km_object_name_scope(km_span_of(key->name)).len > 0 &&
           !km_names_include(default_names, KM_COUNT(default_names), name->text);
}

km_status km_store_find_name_holder(km_store *store, const km_stored_key *stored, const Pb__Attribute *attribute,
                                    km_arena *arena, km_name_holder *out) {
    *out = (km_name_holder){0};
    const Pb__AttributeValue *name = name_in(attribute);
    if (!must_be_unique(stored->key, name))
        return KM_SUCCESS;

    KM_AUTO(km_rows) rows = {0};
    const char *prefix = km_arena_text(arena, km_index_name_prefix(km_span_of(stored->key->name)));
    KM_TRY(km_sql(store, "SELECT key_id FROM key_attributes WHERE term = $1 AND name_prefix = $2 AND key_id <> $3",
                  KM_VALUES(km_number_value(km_term_of_name(stored->namespace, name)), km_text_value(prefix),
                            km_text_value(stored->key->id)),
                  &rows));
    for (size_t row = 0; row < rows.count && !out->key; row++) {
        KM_AUTO(km_arena) record = {0};
        km_stored_key other;
        km_status status =
            km_store_read_key_settings_by_id(store, km_rows_text(&rows, row, 0, &record), &record, &other);
        if (status.code == KM_NOT_FOUND || status.code == KM_DATA_LOSS)
            out->in_doubt = true;
        else if (status.code != KM_OK)
            return status;
        else if (competes_for_names(stored, &other) && has_name(other.key, km_attribute_value_bytes(name)))
            out->key = km_arena_text(arena, km_span_of(other.key->name));
    }
    return KM_SUCCESS;
}
