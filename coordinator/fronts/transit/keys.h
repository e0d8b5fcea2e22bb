// What the routes about keys share.
#pragma once

#include "common/crypto/key_type.h"
#include "coordinator/fronts/transit/exchange.h"

// `next` gets a DescribeKeyResponse.
KM_RESULT km_transit_describe_key(km_exchange *exchange, const char *name, km_transit_step *next);
// Refuses the fields that would make a kind of key which Keymill does not have.
void km_transit_refuse_key_options(km_fields *fields);
// Reads "type", and gives Keymill's name for a type that Vault names together with a "parameter_set".
const char *km_transit_read_key_type(km_fields *fields);
// Writes a public key as Vault does: PEM, but base64 of the raw bytes for a type that has such a form.
KM_RESULT km_transit_put_public_key(km_buffer *out, const char *name, const km_key_type *type, const char *pem);
