// What the operations that make an object share. They are in creation.c and rekey.c.
#pragma once

#include "common/objects/attributes.h"
#include "coordinator/fronts/kmip/exchange/exchange.h"

// Reads the payload's attributes for a new object, and checks its wishes for storage.
KM_RESULT km_kmip_creation_read(km_kmip_exchange *exchange, km_attributes *out);
// Appends the defaults that the list does not override. For a standard attribute with several values, both count.
void km_kmip_creation_inherit(km_arena *arena, km_attributes defaults, km_attributes *list);
// Calls CreateObject with these attributes, and answers with the new identifier. The request has a name already.
KM_RESULT km_kmip_creation_submit(km_kmip_exchange *exchange, Pb__CreateObjectRequest *request,
                                  km_attributes attributes);
