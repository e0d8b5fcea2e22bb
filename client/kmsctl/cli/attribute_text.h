// Attributes for people to read: enumerations and masks by their names, times as dates, and bytes in hex.
#pragma once

#include "client/kmsctl/cli/output.h"
#include "common/objects/attributes.h"

// A structure is "Field=value, Field=value", and an ordinary Name is its text. It lives in cli->arena.
const char *km_attribute_text(km_cli *cli, const Pb__Attribute *attribute);
// Every instance of the attribute with that tag, joined by commas.
const char *km_attribute_texts(km_cli *cli, km_attributes list, uint32_t tag);
// Writes the member "attribute_texts": {"Name": ["orders"], "x-Barcode": ["7"]}.
void km_attribute_texts_to_json(km_cli *cli, km_attributes list, km_buffer *out);
