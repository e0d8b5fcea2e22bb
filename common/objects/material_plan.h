// Chooses the key type of a new object, from its attributes and from the material that the caller brings.
//
// Each function takes attributes that km_object_start has checked. It refuses those that disagree with the material,
// and adds those that describe it. A failure may set *fault.
#pragma once

#include "common/crypto/key_type.h"
#include "common/objects/attributes.h"
#include "common/objects/fault.h"

typedef struct {
    const km_key_type *type;
    bool public_only;
    uint32_t size_bytes; // Of a symmetric key or a secret that is to be generated.
    km_span public_key;  // As in link.proto's MakeObjectTask. It lies in the arena.
    km_span certificate; // The material itself, if it is one.
    km_attributes attributes;
} km_material_plan;

// generation_plan.c. For a private key it makes the plan of the public key too, and otherwise `public_plan` is NULL.
KM_RESULT km_material_plan_generation(km_material_plan *plan, km_material_plan *public_plan, km_arena *arena,
                                      km_object_fault *fault);
// storage_plan.c
KM_RESULT km_material_plan_storage(km_material_plan *plan, km_span material, km_arena *arena, km_object_fault *fault);

// The number in an attribute, or 0.
static inline int64_t km_material_plan_number(const km_material_plan *plan, uint32_t tag) {
    return km_attributes_number(plan->attributes, tag);
}
// Sets an attribute that is missing or 0, as some clients send a length that they do not know.
void km_material_plan_default(km_material_plan *plan, uint32_t tag, int64_t number, km_arena *arena);
// Adds the attribute Digest: the SHA-256 of the material in its KeyFormatType.
void km_material_plan_add_digest(km_material_plan *plan, km_span sha256, km_arena *arena);
// Whether an object of this ObjectType is just its bytes in this KeyFormatType, and so in all such formats.
bool km_material_is_bare(uint32_t object_type, uint32_t format);
// The failure for a KeyFormatType that an object cannot have.
KM_RESULT km_material_refuse_format(uint32_t object_type, uint32_t format, km_object_fault *fault);
// For an object that is just its bytes: gives it the usual KeyFormatType, or checks the one that it has.
KM_RESULT km_material_plan_bare_format(km_material_plan *plan, uint32_t usual, km_arena *arena, km_object_fault *fault);
