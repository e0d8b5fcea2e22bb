// What an object may do, and when. The checks are inline because they are on the path of every operation.
#pragma once

#include "common/objects/attributes.h"
#include "common/objects/fault.h"

// The bits of a usage mask that protect new data, and those that process what was protected before.
enum {
    KM_USAGE_PROTECTING =
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_SIGN | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_ENCRYPT |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_WRAP_KEY | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_MAC_GENERATE |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_DERIVE_KEY |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_CONTENT_COMMITMENT_NON_REPUDIATION |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_KEY_AGREEMENT | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_CERTIFICATE_SIGN |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_CRL_SIGN | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_GENERATE_CRYPTOGRAM |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_TRANSLATE_ENCRYPT | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_TRANSLATE_WRAP |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_AUTHENTICATE | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_FPE_ENCRYPT,
    KM_USAGE_PROCESSING =
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_VERIFY | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_DECRYPT |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_UNWRAP_KEY | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_MAC_VERIFY |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_VALIDATE_CRYPTOGRAM | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_TRANSLATE_DECRYPT |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_TRANSLATE_UNWRAP | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_FPE_DECRYPT,
};

// Times are Unix seconds. A date that the object lacks is one that restricts nothing.
typedef struct {
    int64_t activation_time, deactivation_time, process_start_time, protect_stop_time;
    uint32_t usage_mask;   // All bits for an object that has none.
    Pb__ObjectState state; // The dates may have moved it on. UNSPECIFIED for a key that is not an object.
} km_object_use;

static inline bool km_key_is_object(const Pb__Key *key) {
    return key->object_state != PB__OBJECT_STATE__OBJECT_STATE_UNSPECIFIED;
}

// The key may be as it is stored, or as a response has it. A deleted object counts as destroyed.
km_object_use km_object_use_of(const Pb__Key *key);

static inline Pb__ObjectState km_object_use_state(const km_object_use *use, int64_t now) {
    Pb__ObjectState state = use->state;
    if (state == PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE && now >= use->activation_time)
        state = PB__OBJECT_STATE__OBJECT_STATE_ACTIVE;
    if (state == PB__OBJECT_STATE__OBJECT_STATE_ACTIVE && now >= use->deactivation_time)
        state = PB__OBJECT_STATE__OBJECT_STATE_DEACTIVATED;
    return state;
}

// Why the object may not now do all that `usage`, a usage mask, names. A key that is not an object may do anything.
// Whether the key is disabled is a separate question.
static inline km_object_fault km_object_use_fault(const km_object_use *use, uint32_t usage, int64_t now) {
    Pb__ObjectState state = km_object_use_state(use, now);
    if (state == PB__OBJECT_STATE__OBJECT_STATE_UNSPECIFIED)
        return KM_OBJECT_FAULT_NONE;
    if (state >= PB__OBJECT_STATE__OBJECT_STATE_DESTROYED)
        return KM_OBJECT_FAULT_DESTROYED;
    if (usage & ~use->usage_mask)
        return KM_OBJECT_FAULT_USAGE_MASK;

    bool protects = state == PB__OBJECT_STATE__OBJECT_STATE_ACTIVE && now < use->protect_stop_time;
    bool processes = state != PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE && now >= use->process_start_time;
    if (((usage & KM_USAGE_PROTECTING) && !protects) || ((usage & KM_USAGE_PROCESSING) && !processes))
        return KM_OBJECT_FAULT_STATE;
    return KM_OBJECT_FAULT_NONE;
}

// The same as a status, which names the cause. It sets *fault if it fails.
KM_RESULT km_object_use_check(const km_object_use *use, uint32_t usage, int64_t now, const char *name,
                              km_object_fault *fault);

// Whether it is a public key or a certificate.
bool km_object_is_public(const Pb__Key *key);
// Says which of Sensitive and Extractable keeps the material in. A key that is not an object passes.
KM_RESULT km_object_check_export(const Pb__Key *key, km_object_fault *fault);

// Whether verifiers may be given its public key. No date bears on that, so the answer can be cached: they need the key
// before its first signature, and after its last. A key that is not an object passes.
bool km_object_may_be_published(const Pb__Key *key);

// The key's state at that time.
Pb__ObjectState km_object_state_at(const Pb__Key *key, int64_t now);
// "pre-active", "active" and so on.
const char *km_object_state_text(Pb__ObjectState state);
// The failure for an object that is deleted or destroyed.
KM_RESULT km_object_destroyed(const char *name, km_object_fault *fault);
