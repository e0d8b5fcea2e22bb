#include "common/objects/object_life.h"

#include <openssl/evp.h>

#include "common/objects/attribute_edits.h"

enum { LEASE_SECONDS = 3600, SHORT_IDENTIFIER_BYTES = 16, GENERATOR_KEY_BITS = 256 };

static void set(Pb__Key *key, Pb__Attribute *attribute, km_arena *arena) {
    km_attributes list = KM_ATTRIBUTES_OF(key);
    km_attributes_set(arena, &list, attribute);
    KM_ATTRIBUTES_PUT(key, list);
}

static void set_time(Pb__Key *key, uint32_t tag, int64_t time, km_arena *arena) {
    set(key, km_attribute_new(arena, tag, km_attribute_value_of_number(arena, KM_TTLV_TIME, time)), arena);
}

// The state for the key's record. For a destroyed object it is the one that UndeleteKey brings it back in.
static Pb__ObjectState state_to_store(const Pb__Key *key, int64_t now) {
    km_object_use use = km_object_use_of(key);
    use.state = key->object_state;
    return km_object_use_state(&use, now);
}

void km_object_note_change(Pb__Key *key, int64_t now, km_arena *arena) {
    key->object_state = state_to_store(key, now);
    set_time(key, KM_TAG_LAST_CHANGE_DATE, now, arena);
}

// Returns the value that the list then has.
static bool default_flag(km_attributes *list, uint32_t tag, bool value, km_arena *arena) {
    if (!km_attributes_find(*list, tag))
        km_attributes_set_number(arena, list, tag, KM_TTLV_BOOLEAN, value);
    return km_attributes_number(*list, tag);
}

// OpenSSL's generator, with which workers make keys.
static Pb__Attribute *generator(km_arena *arena) {
    Pb__Attribute *attribute = km_attribute_new(arena, KM_TAG_RANDOM_NUMBER_GENERATOR, NULL);
    km_attribute_add_number(arena, attribute, KM_TAG_RNG_ALGORITHM, KM_TTLV_ENUMERATION, KM_KMIP_RNG_ALGORITHM_DRBG);
    km_attribute_add_number(arena, attribute, KM_TAG_CRYPTOGRAPHIC_ALGORITHM, KM_TTLV_ENUMERATION,
                            KM_KMIP_CRYPTOGRAPHIC_ALGORITHM_AES);
    km_attribute_add_number(arena, attribute, KM_TAG_CRYPTOGRAPHIC_LENGTH, KM_TTLV_INTEGER, GENERATOR_KEY_BITS);
    km_attribute_add_number(arena, attribute, KM_TAG_DRBG_ALGORITHM, KM_TTLV_ENUMERATION, KM_KMIP_DRBG_ALGORITHM_CTR);
    return attribute;
}

static KM_RESULT add_short_identifier(km_attributes *list, const char *name, km_arena *arena) {
    uint8_t hash[EVP_MAX_MD_SIZE];
    if (!EVP_Digest(name, strlen(name), hash, NULL, EVP_sha256(), NULL))
        return km_fail_openssl("hash an object's name");
    Pb__AttributeValue *value =
        km_attribute_value_of_bytes(arena, KM_TTLV_BYTES, (km_span){hash, SHORT_IDENTIFIER_BYTES});
    km_attributes_append(arena, list, km_attribute_new(arena, KM_TAG_SHORT_UNIQUE_IDENTIFIER, value));
    return KM_SUCCESS;
}

km_status km_object_start(Pb__Key *key, km_attributes given, bool generated, int64_t now, km_arena *arena,
                          km_object_fault *fault) {
    km_attributes list = {0};
    KM_TRY(km_attributes_accept(given, arena, &list, fault));
    if (!km_attributes_find(list, KM_TAG_OBJECT_TYPE))
        return km_fail(KM_INVALID, "an object needs the attribute 'ObjectType'");

    KM_TRY(add_short_identifier(&list, key->name, arena));
    km_attributes_set_number(arena, &list, KM_TAG_INITIAL_DATE, KM_TTLV_TIME, now);
    km_attributes_set_number(arena, &list, KM_TAG_LEASE_TIME, KM_TTLV_INTERVAL, LEASE_SECONDS);
    km_attributes_set_number(arena, &list, KM_TAG_PROTECTION_STORAGE_MASK, KM_TTLV_INTEGER,
                             KM_KMIP_PROTECTION_STORAGE_MASK_SOFTWARE);
    default_flag(&list, KM_TAG_FRESH, true, arena);
    // Only the caller knows how and when material that it brings was made.
    if (generated) {
        km_attributes_set_number(arena, &list, KM_TAG_ORIGINAL_CREATION_DATE, KM_TTLV_TIME, now);
        km_attributes_set(arena, &list, generator(arena));
    }

    bool sensitive = default_flag(&list, KM_TAG_SENSITIVE, false, arena);
    bool extractable = default_flag(&list, KM_TAG_EXTRACTABLE, true, arena);
    km_attributes_set_number(arena, &list, KM_TAG_ALWAYS_SENSITIVE, KM_TTLV_BOOLEAN, sensitive);
    km_attributes_set_number(arena, &list, KM_TAG_NEVER_EXTRACTABLE, KM_TTLV_BOOLEAN, !extractable);

    KM_ATTRIBUTES_PUT(key, list);
    key->exportable = extractable && !sensitive;
    key->deletion_allowed = true;
    key->rotation_allowed = false;
    key->object_state = PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE;
    km_object_note_change(key, now, arena);
    return KM_SUCCESS;
}

// Checks what comes with a change of state, and adds what a revocation needs and the caller left out.
static KM_RESULT accept_revocation(const Pb__Key *key, Pb__ObjectState state, km_attributes given, km_arena *arena,
                                   km_attributes *out) {
    bool compromise = state == PB__OBJECT_STATE__OBJECT_STATE_COMPROMISED;
    for (size_t i = 0; i < given.count; i++) {
        Pb__Attribute *checked = NULL;
        KM_TRY(km_attribute_check(given.items[i], arena, &checked));
        if (!km_attribute_is(checked, KM_TAG_REVOCATION_REASON) &&
            !(compromise && km_attribute_is(checked, KM_TAG_COMPROMISE_OCCURRENCE_DATE)))
            return km_fail(KM_INVALID,
                           "a revocation takes a RevocationReason, and for a compromise also a "
                           "CompromiseOccurrenceDate, but not '%s'",
                           km_attribute_label(checked, arena));
        km_attributes_set(arena, out, checked);
        if (out->count <= i)
            return km_fail(KM_INVALID, "a revocation takes only one '%s'", checked->name);
    }

    if (!km_attributes_find(*out, KM_TAG_REVOCATION_REASON)) {
        Pb__Attribute *reason = km_attribute_new(arena, KM_TAG_REVOCATION_REASON, NULL);
        km_attribute_add_number(arena, reason, KM_TAG_REVOCATION_REASON_CODE, KM_TTLV_ENUMERATION,
                                compromise ? KM_KMIP_REVOCATION_REASON_CODE_KEY_COMPROMISE
                                           : KM_KMIP_REVOCATION_REASON_CODE_UNSPECIFIED);
        km_attributes_append(arena, out, reason);
    }
    // The standard says to assume the worst.
    if (compromise && !km_attributes_find(*out, KM_TAG_COMPROMISE_OCCURRENCE_DATE))
        km_attributes_set_number(arena, out, KM_TAG_COMPROMISE_OCCURRENCE_DATE, KM_TTLV_TIME,
                                 km_attributes_number(KM_ATTRIBUTES_OF(key), KM_TAG_INITIAL_DATE));

    if (km_object_revoked_state(km_attributes_find(*out, KM_TAG_REVOCATION_REASON)) != state)
        return km_fail(KM_INVALID, "the reasons KeyCompromise and CACompromise make an object compromised, and the "
                                   "others make it deactivated");
    return KM_SUCCESS;
}

Pb__ObjectState km_object_revoked_state(const Pb__Attribute *reason) {
    int64_t code = km_attribute_value_number(km_attribute_field(reason, KM_TAG_REVOCATION_REASON_CODE));
    bool compromise =
        code == KM_KMIP_REVOCATION_REASON_CODE_KEY_COMPROMISE || code == KM_KMIP_REVOCATION_REASON_CODE_CA_COMPROMISE;
    return compromise ? PB__OBJECT_STATE__OBJECT_STATE_COMPROMISED : PB__OBJECT_STATE__OBJECT_STATE_DEACTIVATED;
}

typedef struct {
    Pb__ObjectState to, first_from, last_from;
    uint32_t date;
    const char *rule;
} transition;

static const transition transitions[] = {
    {.to = PB__OBJECT_STATE__OBJECT_STATE_ACTIVE,
     .first_from = PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE,
     .last_from = PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE,
     .date = KM_TAG_ACTIVATION_DATE,
     .rule = "only a pre-active one can be activated"},
    {.to = PB__OBJECT_STATE__OBJECT_STATE_DEACTIVATED,
     .first_from = PB__OBJECT_STATE__OBJECT_STATE_ACTIVE,
     .last_from = PB__OBJECT_STATE__OBJECT_STATE_ACTIVE,
     .date = KM_TAG_DEACTIVATION_DATE,
     .rule = "only an active one can be revoked without a compromise"},
    {.to = PB__OBJECT_STATE__OBJECT_STATE_COMPROMISED,
     .first_from = PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE,
     .last_from = PB__OBJECT_STATE__OBJECT_STATE_DEACTIVATED,
     .date = KM_TAG_COMPROMISE_DATE,
     .rule = "it cannot be revoked again"},
};

static const transition *transition_to(Pb__ObjectState state) {
    for (size_t i = 0; i < KM_COUNT(transitions); i++)
        if (transitions[i].to == state)
            return &transitions[i];
    return NULL;
}

km_status km_object_set_state(Pb__Key *key, Pb__ObjectState state, km_attributes given, int64_t now, km_arena *arena,
                              km_object_fault *fault) {
    const transition *step = transition_to(state);
    if (!step)
        return km_fail(KM_INVALID,
                       "an object can be made active, deactivated or compromised; DestroyObject destroys one");
    km_attributes added = {0};
    if (state != PB__OBJECT_STATE__OBJECT_STATE_ACTIVE)
        KM_TRY(accept_revocation(key, state, given, arena, &added));
    else if (given.count > 0)
        return km_fail(KM_INVALID, "an activation takes no attributes");

    Pb__ObjectState present = km_object_state_at(key, now);
    // A compromise may come to light after the object was destroyed.
    bool is_late_compromise =
        present == PB__OBJECT_STATE__OBJECT_STATE_DESTROYED && state == PB__OBJECT_STATE__OBJECT_STATE_COMPROMISED;
    if (!is_late_compromise && (present < step->first_from || present > step->last_from)) {
        *fault = KM_OBJECT_FAULT_STATE;
        return km_fail(KM_PRECONDITION, "the object '%s' is %s, and %s", key->name, km_object_state_text(present),
                       step->rule);
    }

    for (size_t i = 0; i < added.count; i++)
        set(key, added.items[i], arena);
    set_time(key, step->date, now, arena);
    key->object_state = state;
    km_object_note_change(key, now, arena);
    return KM_SUCCESS;
}

km_status km_object_destroy(Pb__Key *key, int64_t now, km_arena *arena, km_object_fault *fault) {
    if (!km_key_is_object(key))
        return KM_SUCCESS;
    if (km_object_state_at(key, now) == PB__OBJECT_STATE__OBJECT_STATE_ACTIVE) {
        *fault = KM_OBJECT_FAULT_STATE;
        return km_fail(KM_PRECONDITION, "the object '%s' is active; revoke it first, as with 'kmsctl key revoke'",
                       key->name);
    }
    set_time(key, KM_TAG_DESTROY_DATE, now, arena);
    km_object_note_change(key, now, arena);
    return KM_SUCCESS;
}

void km_object_undestroy(Pb__Key *key, int64_t now, km_arena *arena) {
    if (!km_key_is_object(key))
        return;
    km_attributes list = km_attributes_copy(arena, KM_ATTRIBUTES_OF(key));
    for (size_t i = list.count; i-- > 0;)
        if (km_attribute_is(list.items[i], KM_TAG_DESTROY_DATE))
            km_attributes_remove_at(&list, i);
    KM_ATTRIBUTES_PUT(key, list);
    km_object_note_change(key, now, arena);
}
