// An object as Register carries it and Get returns it: a Symmetric Key, a Certificate and so on.
#pragma once

#include "common/objects/attributes.h"
#include "coordinator/fronts/kmip/exchange/exchange.h"

// Finds the object of that ObjectType in the payload. What it says about itself, such as its algorithm, joins the
// attributes, and must agree with them. The material is never empty.
KM_RESULT km_kmip_object_read(km_kmip_exchange *exchange, uint32_t object_type, km_attributes *attributes,
                              km_span *material);
// Adds the object to the reply.
KM_RESULT km_kmip_object_write(km_kmip_exchange *exchange, const Pb__ExportObjectResponse *exported);
// Checks the Key Compression Type in `parent`, if it has one.
KM_RESULT km_kmip_check_compression(km_kmip_exchange *exchange, const km_ttlv *parent);
