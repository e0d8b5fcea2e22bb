// The rule that a Name belongs to one live object of a scope. The index of attributes says which records to ask.
#pragma once

#include "store/keys.h"

typedef struct {
    const char *key; // The other object that has the Name, or NULL. In the arena.
    bool in_doubt;   // The index lists the Name under a key whose record is missing or damaged.
} km_name_holder;

// Who else has this attribute of the key. Nobody, unless it is a Name that the rule covers. Changes run one at a time,
// so a Name that is free in a change is still free at its commit.
KM_RESULT km_store_find_name_holder(km_store *store, const km_stored_key *stored, const Pb__Attribute *attribute,
                                    km_arena *arena, km_name_holder *out);
