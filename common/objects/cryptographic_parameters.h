// Translates KMIP's Cryptographic Parameters to a mechanism, whether a request has them or an object's attribute.
#pragma once

#include "common/objects/attributes.h"
#include "common/objects/mechanism.h"

// `parameters` may be NULL, which sets no field. One that Keymill does not support gives KM_UNSUPPORTED. The label is
// borrowed.
KM_RESULT km_cryptographic_parameters_read(const km_ttlv *parameters, km_mechanism *out);

// The mechanism that an object's attributes give to an operation with this key_use, if its request names none.
KM_RESULT km_cryptographic_parameters_of_object(km_attributes attributes, const km_key_type *type, unsigned key_use,
                                                km_arena *arena, km_mechanism *out);
