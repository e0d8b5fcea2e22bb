// The terms under which the table "key_attributes" lists a key. A term is a 64-bit hash of a namespace, an attribute
// and one value. docs/formats/database.md gives the encoding; a change to it needs a migration that rebuilds the index.
#pragma once

#include "common/objects/attributes.h"

typedef struct {
    int64_t *items; // In the arena, each once.
    size_t count;
} km_terms;

bool km_terms_include(km_terms terms, int64_t term);

// None for a key that is deleted, or has no attributes.
km_terms km_terms_of_key(const char *namespace, const Pb__Key *key, km_arena *arena);
// The term of the keys that have that Name.
int64_t km_term_of_name(const char *namespace, const Pb__AttributeValue *name_value);

// Nearly every search names a type of object. Each row repeats its key's, so that this costs no second look-up. 0 for a
// key that is not an object.
int64_t km_index_object_type(km_attributes list);

typedef struct {
    km_terms terms;      // Every key that matches has all of them. There is at least one.
    int64_t object_type; // Every key that matches has it, unless it is 0.
    bool exact;          // Every key that has those terms and that type matches.
} km_filter_terms;

// The filter is one from km_attribute_filter_make.
km_filter_terms km_terms_of_filter(const char *namespace, km_attributes filter, km_arena *arena);

// The part of a key's name by which the index is divided: "kmip.", a scope and ".". Empty for any other name.
km_span km_index_name_prefix(km_span name);
