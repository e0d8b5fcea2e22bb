// The attributes that KMIP 1.0 to 2.1 defines: their types, their versions, and who may set them.
#pragma once

#include "common/objects/attributes.h"

// A version of KMIP is ten times its major number plus its minor number.
enum { KM_ATTRIBUTE_NO_VERSION = 255 };

typedef enum {
    KM_SET_BY_SERVER,
    KM_SET_BY_REVOCATION, // A caller gives it only with a revocation.
    KM_SET_AT_CREATION,
    KM_SET_ONCE, // At creation, or later if the object has none.
    KM_SET_WHILE_PRE_ACTIVE,
    KM_SET_UNTIL_DEACTIVATED,
    KM_SET_UNTIL_REACHED, // A date: while the object is Pre-Active or Active, and the date has not come.
    KM_SET_ANY_TIME,      // Only these can be deleted.
    KM_SET_IGNORED,       // It is accepted, and not stored.
    KM_SET_REFUSED,       // It asks for something that Keymill does not do.
} km_attribute_setting;

typedef struct {
    uint32_t tag;
    km_ttlv_type type;
    uint8_t first_version; // 0 is that of its attribute.
    bool required, multiple;
} km_attribute_field_rule;

typedef struct {
    uint32_t tag;
    km_ttlv_type type;
    const char *spaced_name;               // As KMIP 1.x writes it. NULL if only 2.x has it.
    const km_attribute_field_rule *fields; // A structure's, in their order on the wire. The last has the tag 0.
    km_attribute_setting setting;
    // KM_ATTRIBUTE_NO_VERSION as the first: Keymill stores it as an attribute, but KMIP has it inside the object.
    uint8_t first_version;
    uint8_t last_version; // 0 if no version has dropped it.
    bool multiple;
    bool on_any_key; // It only describes, so a key that is not an object may have it too.
} km_attribute_rule;

extern const km_attribute_rule km_attribute_rules[];
extern const size_t km_attribute_rule_count;

// Each gives NULL if KMIP defines no such attribute.
const km_attribute_rule *km_attribute_rule_of_tag(uint32_t tag);
const km_attribute_rule *km_attribute_rule_of_spaced_name(km_span name);
const km_attribute_rule *km_attribute_rule_of(const Pb__Attribute *attribute);
// NULL if the structure has no such field.
const km_attribute_field_rule *km_attribute_rule_field(const km_attribute_rule *rule, uint32_t tag);

static inline bool km_attribute_rule_in_version(const km_attribute_rule *rule, unsigned version) {
    return version >= rule->first_version && (!rule->last_version || version <= rule->last_version);
}
