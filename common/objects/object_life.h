// An object's life: its start, activation, revocation and destruction. Each function changes a key as it is stored.
#pragma once

#include "common/objects/object_use.h"

// Makes a new key an object. The key needs its name. This checks the caller's attributes, and adds those that the
// server sets apart from what describes the material. It also sets object_state, exportable, deletion_allowed and
// rotation_allowed. `generated` is false if the caller brings the material. A failure may set *fault.
KM_RESULT km_object_start(Pb__Key *key, km_attributes given, bool generated, int64_t now, km_arena *arena,
                          km_object_fault *fault);

// Activates or revokes it. `given` may have a RevocationReason and a CompromiseOccurrenceDate.
KM_RESULT km_object_set_state(Pb__Key *key, Pb__ObjectState state, km_attributes given, int64_t now, km_arena *arena,
                              km_object_fault *fault);
// The state that a revocation with this RevocationReason leads to.
Pb__ObjectState km_object_revoked_state(const Pb__Attribute *reason);

// Call these two just before a key is deleted, and just after it is undeleted. They leave any other key as it is.
KM_RESULT km_object_destroy(Pb__Key *key, int64_t now, km_arena *arena, km_object_fault *fault);
void km_object_undestroy(Pb__Key *key, int64_t now, km_arena *arena);

// Sets LastChangeDate, and stores the state that the dates have brought about.
void km_object_note_change(Pb__Key *key, int64_t now, km_arena *arena);
