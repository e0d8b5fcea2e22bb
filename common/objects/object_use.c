#include "common/objects/object_use.h"

static int64_t number_or(const Pb__Key *key, uint32_t tag, int64_t otherwise) {
    const Pb__Attribute *attribute = km_attributes_find(KM_ATTRIBUTES_OF(key), tag);
    return attribute ? km_attribute_value_number(attribute->value) : otherwise;
}

// The record of a deleted object keeps the state that UndeleteKey brings it back in.
static Pb__ObjectState state_of(const Pb__Key *key) {
    bool deleted = key->state == PB__KEY_STATE__KEY_STATE_DELETED || key->state == PB__KEY_STATE__KEY_STATE_DESTROYED;
    if (!deleted || key->object_state >= PB__OBJECT_STATE__OBJECT_STATE_DESTROYED)
        return key->object_state;
    return key->object_state == PB__OBJECT_STATE__OBJECT_STATE_COMPROMISED
               ? PB__OBJECT_STATE__OBJECT_STATE_DESTROYED_COMPROMISED
               : PB__OBJECT_STATE__OBJECT_STATE_DESTROYED;
}

km_object_use km_object_use_of(const Pb__Key *key) {
    if (!km_key_is_object(key))
        return (km_object_use){0};
    uint32_t mask = (uint32_t)number_or(key, KM_TAG_CRYPTOGRAPHIC_USAGE_MASK, UINT32_MAX);
    return (km_object_use){
        .activation_time = number_or(key, KM_TAG_ACTIVATION_DATE, INT64_MAX),
        .deactivation_time = number_or(key, KM_TAG_DEACTIVATION_DATE, INT64_MAX),
        .process_start_time = number_or(key, KM_TAG_PROCESS_START_DATE, INT64_MIN),
        .protect_stop_time = number_or(key, KM_TAG_PROTECT_STOP_DATE, INT64_MAX),
        .usage_mask = mask & KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_UNRESTRICTED ? UINT32_MAX : mask,
        .state = state_of(key),
    };
}

static KM_RESULT outside_mask(uint32_t missing, const char *name) {
    const char *bit = km_kmip_value_name(KM_TAG_CRYPTOGRAPHIC_USAGE_MASK, missing & -missing);
    return km_fail(KM_PRECONDITION, "the usage mask of the object '%s' does not allow %s", name,
                   bit ? bit : "this use");
}

static KM_RESULT outside_life(const km_object_use *use, uint32_t usage, int64_t now, const char *name) {
    Pb__ObjectState state = km_object_use_state(use, now);
    bool protecting = usage & KM_USAGE_PROTECTING;
    if (state == PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE)
        return km_fail(KM_PRECONDITION, "the object '%s' is pre-active; activate it first", name);
    if (protecting && state != PB__OBJECT_STATE__OBJECT_STATE_ACTIVE)
        return km_fail(KM_PRECONDITION, "the object '%s' is %s, so it only decrypts and verifies", name,
                       km_object_state_text(state));
    if (protecting && now >= use->protect_stop_time)
        return km_fail(KM_PRECONDITION, "the object '%s' is past its ProtectStopDate, so it protects no new data",
                       name);
    return km_fail(KM_PRECONDITION, "the object '%s' neither decrypts nor verifies before its ProcessStartDate", name);
}

km_status km_object_use_check(const km_object_use *use, uint32_t usage, int64_t now, const char *name,
                              km_object_fault *fault) {
    km_object_fault found = km_object_use_fault(use, usage, now);
    if (found == KM_OBJECT_FAULT_NONE)
        return KM_SUCCESS;
    if (found == KM_OBJECT_FAULT_DESTROYED)
        return km_object_destroyed(name, fault);
    *fault = found;
    return found == KM_OBJECT_FAULT_USAGE_MASK ? outside_mask(usage & ~use->usage_mask, name)
                                               : outside_life(use, usage, now, name);
}

bool km_object_is_public(const Pb__Key *key) {
    int64_t type = km_attributes_number(KM_ATTRIBUTES_OF(key), KM_TAG_OBJECT_TYPE);
    return type == KM_KMIP_OBJECT_TYPE_PUBLIC_KEY || type == KM_KMIP_OBJECT_TYPE_CERTIFICATE;
}

km_status km_object_check_export(const Pb__Key *key, km_object_fault *fault) {
    if (number_or(key, KM_TAG_SENSITIVE, false)) {
        *fault = KM_OBJECT_FAULT_SENSITIVE;
        return km_fail(KM_PRECONDITION, "the object '%s' is sensitive, so it cannot be exported", key->name);
    }
    if (!number_or(key, KM_TAG_EXTRACTABLE, true)) {
        *fault = KM_OBJECT_FAULT_NOT_EXTRACTABLE;
        return km_fail(KM_PRECONDITION, "the object '%s' is not extractable, so it cannot be exported", key->name);
    }
    return KM_SUCCESS;
}

bool km_object_may_be_published(const Pb__Key *key) {
    km_object_use use = km_object_use_of(key);
    uint32_t signatures = KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_SIGN | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_VERIFY;
    return !km_key_is_object(key) ||
           (use.state < PB__OBJECT_STATE__OBJECT_STATE_COMPROMISED && (use.usage_mask & signatures));
}

Pb__ObjectState km_object_state_at(const Pb__Key *key, int64_t now) {
    km_object_use use = km_object_use_of(key);
    return km_object_use_state(&use, now);
}

const char *km_object_state_text(Pb__ObjectState state) {
    static const char *const texts[] = {
        [PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE] = "pre-active",
        [PB__OBJECT_STATE__OBJECT_STATE_ACTIVE] = "active",
        [PB__OBJECT_STATE__OBJECT_STATE_DEACTIVATED] = "deactivated",
        [PB__OBJECT_STATE__OBJECT_STATE_COMPROMISED] = "compromised",
        [PB__OBJECT_STATE__OBJECT_STATE_DESTROYED] = "destroyed",
        [PB__OBJECT_STATE__OBJECT_STATE_DESTROYED_COMPROMISED] = "destroyed-compromised",
    };
    return (size_t)state < KM_COUNT(texts) && texts[state] ? texts[state] : "unknown";
}

km_status km_object_destroyed(const char *name, km_object_fault *fault) {
    *fault = KM_OBJECT_FAULT_DESTROYED;
    return km_fail(KM_NOT_FOUND,
                   "the object '%s' was destroyed; 'kmsctl key undelete' brings it back during the waiting period",
                   name);
}
