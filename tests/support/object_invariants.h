// What must hold of an object after any step of its life, for the property tests and the fuzzer.
#pragma once

#include "common/objects/attribute_edits.h"
#include "common/objects/object_life.h"

// A copy that shares nothing with the key.
static inline Pb__Key *object_snapshot(const Pb__Key *key, km_arena *arena) {
    KM_AUTO(km_buffer) packed = {0};
    km_pack(key, &packed);
    Pb__Key *copy = NULL;
    if (km_unpack_strict(&pb__key__descriptor, km_buffer_span(&packed), arena, &copy).code != KM_OK)
        km_panic("a stored object cannot be read again");
    return copy;
}

static inline bool objects_are_equal(const Pb__Key *a, const Pb__Key *b) {
    KM_AUTO(km_buffer) left = {0};
    KM_AUTO(km_buffer) right = {0};
    km_pack(a, &left);
    km_pack(b, &right);
    return km_span_equal(km_buffer_span(&left), km_buffer_span(&right));
}

static inline const char *broken_list_invariant(km_attributes list, km_arena *arena) {
    for (size_t i = 0; i < list.count; i++) {
        const Pb__Attribute *item = list.items[i];
        Pb__Attribute *checked = NULL;
        if (km_attribute_check(item, arena, &checked).code != KM_OK || !km_attribute_equal(checked, item))
            return "an attribute is not in the stored form";
        const km_attribute_rule *rule = km_attribute_rule_of(item);
        if (rule && (rule->setting == KM_SET_REFUSED || rule->setting == KM_SET_IGNORED))
            return "an attribute is stored that Keymill does not act on";
        for (size_t j = 0; j < i; j++)
            if (km_attribute_same_name(list.items[j], item) &&
                (list.items[j]->index == item->index || (rule && !rule->multiple)))
                return "an instance is there twice";
    }
    return NULL;
}

// `before` is a snapshot from just before the step, which was taken at `now`. NULL if all is well.
static inline const char *broken_object_invariant(const Pb__Key *before, const Pb__Key *after, km_status step,
                                                  int64_t now, km_arena *arena) {
    if (step.code != KM_OK)
        return objects_are_equal(before, after) ? NULL : "a step that failed changed the object";
    if (km_object_state_at(after, now) < km_object_state_at(before, now))
        return "the state went back";

    km_object_use old = km_object_use_of(before), new = km_object_use_of(after);
    km_object_fault fault = KM_OBJECT_FAULT_NONE;
    if (new.usage_mask & ~old.usage_mask)
        return "the usage mask grew";
    if (old.protect_stop_time <= now && new.protect_stop_time > now)
        return "the object protects again";
    bool in_use = km_object_state_at(before, now) > PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE;
    if (in_use && old.process_start_time <= now && new.process_start_time > now)
        return "a date keeps the object from decrypting again";
    if (km_object_check_export(before, &fault).code != KM_OK && km_object_check_export(after, &fault).code == KM_OK)
        return "the object became exportable";
    for (size_t i = 0; i < before->n_attributes; i++) {
        const km_attribute_rule *rule = km_attribute_rule_of(before->attributes[i]);
        if (!rule || rule->setting != KM_SET_AT_CREATION)
            continue;
        const Pb__Attribute *kept = km_attributes_find(KM_ATTRIBUTES_OF(after), rule->tag);
        if (!kept || !km_attribute_equal(kept, before->attributes[i]))
            return "an attribute changed that is fixed at creation";
    }
    return broken_list_invariant(KM_ATTRIBUTES_OF(after), arena);
}
