#include "common/protocol/capability.h"

#include "common/protocol/feature.h"

void km_capability_set_add(km_capability_set *set, km_capability capability) {
    set->words[capability / 64] |= UINT64_C(1) << (capability % 64);
}

void km_capability_set_add_announced(km_capability_set *set, km_span text) {
    const km_key_type *type = NULL;
    if (km_key_type_find(km_span_split(&text, ':'), &type).code != KM_OK)
        return;
    for (uint32_t operation = 0; operation < KM_CAPABILITY_OPERATIONS; operation++) {
        const km_feature_row *feature = km_feature_by_id(operation);
        const char *name = feature ? feature->capability : km_job_capability(operation);
        if (name && km_span_is(text, name)) {
            km_capability_set_add(set, km_capability_of(type, operation));
            km_capability_set_add(set, km_capability_of(NULL, operation));
        }
    }
}

void km_capability_set_add_all(km_capability_set *set, const km_capability_set *added) {
    for (size_t i = 0; i < KM_CAPABILITY_WORDS; i++)
        set->words[i] |= added->words[i];
}

km_capability_set km_capability_set_without(const km_capability_set *set, const km_capability_set *removed) {
    km_capability_set rest;
    for (size_t i = 0; i < KM_CAPABILITY_WORDS; i++)
        rest.words[i] = set->words[i] & ~removed->words[i];
    return rest;
}

km_capability_set km_capability_set_complement(const km_capability_set *set) {
    km_capability_set others;
    for (size_t i = 0; i < KM_CAPABILITY_WORDS; i++)
        others.words[i] = ~set->words[i];
    return others;
}

bool km_capability_set_is_empty(const km_capability_set *set) {
    for (size_t i = 0; i < KM_CAPABILITY_WORDS; i++)
        if (set->words[i] != 0)
            return false;
    return true;
}
