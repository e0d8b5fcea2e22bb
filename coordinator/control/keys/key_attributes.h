// Edits of a key's attributes, whichever call makes them.
#pragma once

#include "common/objects/attributes.h"
#include "coordinator/control/context/handler_context.h"

// Edits the attributes of any key, and appends what it did to `detail`, for the audit log. It needs an open change,
// and the caller puts the key. *out is as from km_attributes_edit.
KM_RESULT km_key_edit_attributes(km_handler_context *context, Pb__Key *key, Pb__AttributeEdit *const *edits,
                                 size_t count, km_buffer *detail, Pb__Attribute ***out);
// Gives a drafted key its attributes, as edits that add each of them would. It needs no open change, so that bad ones
// are refused before a worker makes the key.
KM_RESULT km_key_add_first_attributes(km_handler_context *context, Pb__Key *draft, km_attributes given,
                                      km_buffer *detail);
