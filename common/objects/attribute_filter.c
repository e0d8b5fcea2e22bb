#include "common/objects/attribute_filter.h"

#include "common/objects/attribute_check.h"

static bool has_type(const Pb__AttributeValue *value, km_ttlv_type type) {
    return value && km_attribute_value_type(value) == type;
}

typedef struct {
    size_t count;
    int64_t first, last;
} time_range;

// The times that the filter gives for that attribute. It is empty unless the attribute holds a time.
static time_range range_of(km_attributes filter, const Pb__Attribute *wanted) {
    time_range range = {.first = INT64_MAX, .last = INT64_MIN};
    if (!has_type(wanted->value, KM_TTLV_TIME) && !has_type(wanted->value, KM_TTLV_TIME_MICROSECONDS))
        return range;
    for (size_t i = 0; i < filter.count; i++) {
        const Pb__Attribute *other = filter.items[i];
        if (!km_attribute_same_name(other, wanted) || !has_type(other->value, km_attribute_value_type(wanted->value)))
            continue;
        range.count++;
        range.first = KM_MIN(range.first, km_attribute_value_number(other->value));
        range.last = KM_MAX(range.last, km_attribute_value_number(other->value));
    }
    return range;
}

static KM_RESULT take_attribute(Pb__Attribute *given, km_arena *arena, Pb__Attribute **out) {
    if (km_attribute_is(given, KM_TAG_STATE) || km_attribute_is(given, KM_TAG_UNIQUE_IDENTIFIER))
        return km_fail(KM_INVALID, "%s is not stored as an attribute; search by %s instead", given->name,
                       km_attribute_is(given, KM_TAG_STATE) ? "the object's state" : "the name's prefix");
    if (given->value || given->n_fields > 0)
        return km_attribute_check_filter(given, arena, out);
    const km_attribute_rule *rule = NULL;
    *out = given;
    return km_attribute_check_name(given, &rule);
}

km_status km_attribute_filter_make(km_attributes given, km_arena *arena, km_attributes *out) {
    if (given.count > KM_MAX_FILTER_ATTRIBUTES)
        return km_fail(KM_INVALID, "a search takes at most %d attributes", KM_MAX_FILTER_ATTRIBUTES);
    km_attributes filter = {0};
    for (size_t i = 0; i < given.count; i++) {
        Pb__Attribute *wanted = NULL;
        KM_TRY(take_attribute(given.items[i], arena, &wanted));
        if (range_of(given, wanted).count > 2)
            return km_fail(KM_INVALID, "give '%s' one time, or two for a range", km_attribute_label(wanted, arena));
        km_attributes_append(arena, &filter, wanted);
    }
    *out = filter;
    return KM_SUCCESS;
}

static bool has_field(const Pb__Attribute *instance, const Pb__AttributeField *wanted) {
    for (size_t i = 0; i < instance->n_fields; i++)
        if (strcmp(instance->fields[i]->name, wanted->name) == 0 &&
            km_attribute_value_equal(wanted->value, instance->fields[i]->value))
            return true;
    return false;
}

static bool is_mask(const Pb__Attribute *attribute) {
    return !attribute->vendor[0] && has_type(attribute->value, KM_TTLV_INTEGER) &&
           km_kmip_is_mask(km_kmip_tag_of(km_span_of(attribute->name)));
}

static bool matches_instance(km_attributes filter, const Pb__Attribute *wanted, const Pb__Attribute *instance) {
    for (size_t i = 0; i < wanted->n_fields; i++)
        if (!has_field(instance, wanted->fields[i]))
            return false;
    if (!wanted->value)
        return true;
    if (!has_type(instance->value, km_attribute_value_type(wanted->value)))
        return false;

    int64_t number = km_attribute_value_number(instance->value);
    time_range range = range_of(filter, wanted);
    if (range.count > 0)
        return number >= range.first && number <= range.last;
    if (is_mask(wanted))
        return (km_attribute_value_number(wanted->value) & ~number) == 0;
    return km_attribute_value_equal(wanted->value, instance->value);
}

// KMIP counts a standard date that is not set as the largest time, so that a range can ask for "later, or never".
static bool matches_unset_date(km_attributes filter, const Pb__Attribute *wanted, km_attributes list) {
    return !wanted->vendor[0] && range_of(filter, wanted).last == INT64_MAX &&
           !km_attributes_find(list, km_kmip_tag_of(km_span_of(wanted->name)));
}

bool km_attribute_filter_matches(km_attributes filter, km_attributes list) {
    for (size_t i = 0; i < filter.count; i++) {
        bool found = matches_unset_date(filter, filter.items[i], list);
        for (size_t j = 0; j < list.count && !found; j++)
            found = km_attribute_same_name(filter.items[i], list.items[j]) &&
                    matches_instance(filter, filter.items[i], list.items[j]);
        if (!found)
            return false;
    }
    return true;
}
