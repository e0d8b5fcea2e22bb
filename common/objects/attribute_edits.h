// What callers may do to a key's attributes: give them at creation, and edit them later.
#pragma once

#include "common/objects/attribute_check.h"
#include "common/objects/fault.h"

// In one call. The response repeats what was edited, and must fit in a reply.
enum { KM_MAX_ATTRIBUTE_EDITS = 256, KM_MAX_ATTRIBUTE_EDITS_BYTES = 64 << 10 };

// Checks what a caller gives for a new object. *out has copies with their indexes. It lacks those that are ignored,
// and repeats of an equal value. A failure may set *fault.
KM_RESULT km_attributes_accept(km_attributes given, km_arena *arena, km_attributes *out, km_object_fault *fault);

// Makes all the edits to a stored key, which need not be an object, or none. *out gets, for each edit, the instance
// that it added, modified or deleted. A failure may set *fault.
KM_RESULT km_attributes_edit(Pb__Key *key, Pb__AttributeEdit *const *edits, size_t count, int64_t now, km_arena *arena,
                             Pb__Attribute ***out, km_object_fault *fault);
