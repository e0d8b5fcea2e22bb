// Attributes from the command line, as NAME=VALUE.
//
// NAME is one that KMIP defines, such as ObjectGroup, or a vendor's with a hyphen, such as x-Barcode. A vendor's value
// is text. Any other value has its attribute's type: text, a number, true or false, a date, or the names of an
// enumeration's value or a mask's bits. A Name or an AlternativeName is its text.
#pragma once

#include "client/kmsctl/cli/command.h"

// For a search: a Name or an AlternativeName gets no type, and so matches any.
KM_RESULT km_attribute_from_word(km_cli *cli, const char *word, Pb__Attribute **out);
// Reads --remove-attribute, --set-attribute and --add-attribute, in that order.
KM_RESULT km_attribute_edits_from_options(km_cli *cli, Pb__AttributeEdit ***out, size_t *count);
// Reads --attribute, for a key that is being made.
KM_RESULT km_attributes_from_options(km_cli *cli, Pb__Attribute ***out, size_t *count);
