// The name of an object that a KMIP client made: "kmip.", the client's scope, "." and 32 hex digits.
//
// The name is also the object's Unique Identifier. So policy decides on an identifier before anything is looked up,
// and an operation on data needs no translation.
#pragma once

#include "common/base/arena.h"

#define KM_OBJECT_NAME_PREFIX "kmip."
// With this limit a name fits the 64 bytes that some clients have for an identifier.
enum { KM_MAX_SCOPE_BYTES = 24 };

KM_RESULT km_scope_check(km_span scope);
// Draws a name in a valid scope.
KM_RESULT km_object_name_new(const char *scope, km_arena *arena, const char **out);
// Empty if the name is not of this form.
km_span km_object_name_scope(km_span name);
