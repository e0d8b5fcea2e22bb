#include "coordinator/control/keys/key_settings.h"

#include "common/objects/object_use.h"

#define MAX_ROTATION_PERIOD_SECONDS (UINT64_C(100) * 365 * 86400)

// Where the label is, or would go.
static size_t label_place(const Pb__Key *key, const char *name, bool *found) {
    size_t place = 0;
    while (place < key->n_labels && strcmp(key->labels[place]->key, name) < 0)
        place++;
    *found = place < key->n_labels && strcmp(key->labels[place]->key, name) == 0;
    return place;
}

km_status km_key_set_label(Pb__Key *key, const char *name, const char *value, km_arena *arena) {
    KM_TRY(km_label_check(name, value));
    bool found = false;
    size_t place = label_place(key, name, &found);
    if (!found) {
        if (key->n_labels >= KM_MAX_LABELS)
            return km_fail(KM_INVALID, "a key has at most %d labels", KM_MAX_LABELS);
        Pb__Key__LabelsEntry **labels = KM_ARENA_NEW(arena, Pb__Key__LabelsEntry *, key->n_labels + 1);
        for (size_t i = 0; i < place; i++)
            labels[i] = key->labels[i];
        for (size_t i = place; i < key->n_labels; i++)
            labels[i + 1] = key->labels[i];
        labels[place] = km_pb_new(arena, &pb__key__labels_entry__descriptor);
        labels[place]->key = name;
        key->labels = labels;
        key->n_labels++;
    }
    key->labels[place]->value = value;
    return KM_SUCCESS;
}

void km_key_remove_label(Pb__Key *key, const char *name) {
    bool found = false;
    size_t place = label_place(key, name, &found);
    if (!found)
        return;
    key->n_labels--;
    memmove(&key->labels[place], &key->labels[place + 1], (key->n_labels - place) * sizeof *key->labels);
}

const char *km_key_label(const Pb__Key *key, const char *name) {
    bool found = false;
    size_t place = label_place(key, name, &found);
    return found ? key->labels[place]->value : NULL;
}

km_status km_key_check_not_object(const Pb__Key *key) {
    if (km_key_is_object(key))
        return km_fail(KM_PRECONDITION,
                       "the key '%s' is an object, whose one version never changes; to replace it, "
                       "make another object, as KMIP's Re-key does",
                       key->name);
    return KM_SUCCESS;
}

km_status km_key_set_rotation_period(const km_handler_context *context, Pb__Key *key, uint64_t seconds) {
    uint64_t shortest = (uint64_t)km_options_number(context->options, "min-rotation-period") / 1000;
    if (seconds > 0 && (seconds < shortest || seconds > MAX_ROTATION_PERIOD_SECONDS))
        return km_fail(KM_INVALID, "the rotation period must be 0, or from %llu seconds to 100 years",
                       (unsigned long long)shortest);
    if (seconds > 0)
        KM_TRY(km_key_check_not_object(key));
    if (seconds > 0 && !key->rotation_allowed)
        return km_fail(KM_INVALID, "a key that was imported without allowing rotation cannot have a rotation period");
    key->rotation_period_seconds = seconds;
    return KM_SUCCESS;
}

km_status km_key_minimum_was_trimmed(const Pb__Key *key, const char *use) {
    return km_fail(KM_INVALID, "the minimum %s version cannot be below %u: older versions were trimmed%s", use,
                   key->min_available_version, key->n_trims > 0 ? "; 'kmsctl key untrim' brings them back" : "");
}

km_status km_key_check_minimums(const Pb__Key *key) {
    uint32_t decryption = key->min_decryption_version, encryption = key->min_encryption_version;
    if (KM_MAX(decryption, encryption) > key->latest_version)
        return km_fail(KM_INVALID, "a minimum version cannot pass the latest version, which is %u",
                       key->latest_version);
    if (encryption > 0 && encryption < decryption)
        return km_fail(KM_INVALID,
                       "the minimum encryption version (%u) must be 0, or at least the minimum decryption "
                       "version (%u)",
                       encryption, decryption);
    if (decryption < key->min_available_version)
        return km_key_minimum_was_trimmed(key, "decryption");
    return KM_SUCCESS;
}

km_status km_key_find_usable_version(const Pb__Key *key, uint32_t number, size_t *out) {
    if (key->state != PB__KEY_STATE__KEY_STATE_ENABLED)
        return km_fail(KM_PRECONDITION, "the key '%s' is disabled; run 'kmsctl key enable' to use it", key->name);
    number = number ? number : key->primary_version;
    if (number < key->min_decryption_version)
        return km_fail(KM_PRECONDITION, "version %u of the key '%s' is below its minimum decryption version, %u",
                       number, key->name, key->min_decryption_version);

    for (size_t i = 0; i < key->n_versions; i++)
        if (key->versions[i]->number == number) {
            *out = i;
            return KM_SUCCESS;
        }
    return km_fail(KM_PRECONDITION, "the key '%s' has no version %u", key->name, number);
}
