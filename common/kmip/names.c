#include "common/kmip/names.h"

#include <ctype.h>
#include <stdlib.h>

enum { FIRST_TAG = 0x420000, TAG_DIGITS = 6 };

static const char *const tag_names[] = {
#define KM_KMIP_TAG(constant, number, name) [(number)-FIRST_TAG] = (name),
#include "common/kmip/tags.def"
#undef KM_KMIP_TAG
};

static const struct {
    uint32_t tag, number;
    const char *name;
} values[] = {
#define KM_KMIP_VALUE(tag, constant, number, name) {KM_TAG_##tag, (number), (name)},
#include "common/kmip/values.def"
#undef KM_KMIP_VALUE
};

const char *km_kmip_tag_name(uint32_t tag) {
    return tag >= FIRST_TAG && tag - FIRST_TAG < KM_COUNT(tag_names) ? tag_names[tag - FIRST_TAG] : NULL;
}

const char *km_kmip_tag_text(uint32_t tag, km_arena *arena) {
    const char *name = km_kmip_tag_name(tag);
    return name ? name : km_arena_printf(arena, "0x%06X", tag);
}

// Implementations disagree on underscores and case: the standard's "PKCS1V1_5" is Cosmian's "PKCS1v15".
static bool is_spelling_of(km_span text, const char *name) {
    for (size_t i = 0;; i++, name++) {
        name += *name == '_';
        i += i < text.len && text.data[i] == '_';
        if (i == text.len || !*name)
            return i == text.len && !*name;
        if (tolower(text.data[i]) != tolower((uint8_t)*name))
            return false;
    }
}

uint32_t km_kmip_tag_of(km_span text) {
    if (km_span_starts_with(text, "0x")) {
        char digits[TAG_DIGITS + 1];
        bool valid = km_span_to_text(km_span_from(text, 2), digits, sizeof digits) &&
                     strspn(digits, "0123456789abcdefABCDEF") == TAG_DIGITS;
        return valid ? (uint32_t)strtoul(digits, NULL, 16) : 0;
    }
    for (uint32_t i = 0; i < KM_COUNT(tag_names); i++)
        if (tag_names[i] && is_spelling_of(text, tag_names[i]))
            return FIRST_TAG + i;
    return 0;
}

// The tag under which the table lists the values that this tag holds.
static uint32_t enumeration_of(uint32_t tag) {
    return tag == KM_TAG_MASK_GENERATOR_HASHING_ALGORITHM ? KM_TAG_HASHING_ALGORITHM : tag;
}

const char *km_kmip_value_name(uint32_t tag, uint32_t value) {
    if (tag == KM_TAG_ATTRIBUTE_REFERENCE)
        return km_kmip_tag_name(value);
    tag = enumeration_of(tag);
    for (size_t i = 0; i < KM_COUNT(values); i++)
        if (values[i].tag == tag && values[i].number == value)
            return values[i].name;
    return NULL;
}

bool km_kmip_value_of(uint32_t tag, km_span name, uint32_t *out) {
    if (tag == KM_TAG_ATTRIBUTE_REFERENCE) {
        *out = km_kmip_tag_of(name);
        return *out != 0;
    }
    tag = enumeration_of(tag);
    for (size_t i = 0; i < KM_COUNT(values); i++)
        if (values[i].tag == tag && is_spelling_of(name, values[i].name)) {
            *out = values[i].number;
            return true;
        }
    return false;
}

bool km_kmip_is_mask(uint32_t tag) {
    return tag == KM_TAG_CRYPTOGRAPHIC_USAGE_MASK || tag == KM_TAG_STORAGE_STATUS_MASK ||
           tag == KM_TAG_PROTECTION_STORAGE_MASK;
}
