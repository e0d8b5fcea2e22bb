// KMIP's tags and named values, as constants and as the names that its JSON uses.
#pragma once

#include "common/base/arena.h"

enum {
#define KM_KMIP_TAG(constant, number, name) KM_TAG_##constant = (number),
#include "common/kmip/tags.def"
#undef KM_KMIP_TAG
};

// Such as KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY. A few are over INT_MAX, which GNU C allows.
enum {
#define KM_KMIP_VALUE(tag, constant, number, name) KM_KMIP_##tag##_##constant = (number),
#include "common/kmip/values.def"
#undef KM_KMIP_VALUE
};

// "UniqueIdentifier", or NULL for a tag that the standard does not name.
const char *km_kmip_tag_name(uint32_t tag);
// The name, or else the number in hex: "0x540001".
const char *km_kmip_tag_text(uint32_t tag, km_arena *arena);
// Reads either form. 0 if it is neither. Here and in the names of values, underscores and case do not count.
uint32_t km_kmip_tag_of(km_span text);

// The name of a value of the enumeration, or of one bit of the mask, that the tag holds. NULL if it has none.
const char *km_kmip_value_name(uint32_t tag, uint32_t value);
bool km_kmip_value_of(uint32_t tag, km_span name, uint32_t *out);
// Whether the tag's integer is a set of bits.
bool km_kmip_is_mask(uint32_t tag);
