// What the cache holds of an object beside its key: all that an operation on data needs from its attributes.
#pragma once

#include "common/crypto/key_type.h"
#include "common/objects/object_use.h"

typedef struct {
    km_object_use use;
    bool public_only;
    // The encoded mechanisms for requests that name none: for HMACs, and for the key's other uses.
    km_span hmac_mechanism, mechanism;
    km_span refusal; // If it is not empty, this says why the attributes give no mechanism.
    size_t bytes;    // Of the one allocation that holds all this.
    uint8_t room[];
} km_cached_object;

// The caller ends it with free().
km_cached_object *km_cached_object_new(const Pb__Key *key, const km_key_type *type, bool public_only);
