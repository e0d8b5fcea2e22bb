// The rules for a key's settings, whichever call sets them.
#pragma once

#include "common/checks/key_check.h"
#include "common/crypto/key_type.h"
#include "coordinator/control/context/handler_context.h"

// Sets a label, keeping the labels in name order.
KM_RESULT km_key_set_label(Pb__Key *key, const char *name, const char *value, km_arena *arena);
void km_key_remove_label(Pb__Key *key, const char *name);
// NULL if the key has none of that name.
const char *km_key_label(const Pb__Key *key, const char *name);

// Refuses an object, for a call that would add or remove versions.
KM_RESULT km_key_check_not_object(const Pb__Key *key);
KM_RESULT km_key_set_rotation_period(const km_handler_context *context, Pb__Key *key, uint64_t seconds);
// Checks the three minimum versions against each other and against the latest, by Vault's rules.
KM_RESULT km_key_check_minimums(const Pb__Key *key);
// The place of a version in key->versions, if it may still be used to decrypt or verify. 0 is the primary one.
KM_RESULT km_key_find_usable_version(const Pb__Key *key, uint32_t number, size_t *out);
// The failure for a minimum version below the available ones. `use` is "encryption" or "decryption".
KM_RESULT km_key_minimum_was_trimmed(const Pb__Key *key, const char *use);
