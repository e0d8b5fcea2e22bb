// Translates attributes between KMIP and keymill.v1. It checks their form only; the rules are the handlers'.
//
//                   KMIP 1.x                                     KMIP 2.x
//     standard      Attribute{"Object Group", index, value}      ObjectGroup
//     a vendor's    Attribute{"x-Barcode", index, value}         Attribute{"x", "Barcode", value}
//
// The forms cannot be confused, so both are read under any version. These functions use only the exchange's arena and
// version, and may choose its reason.
#pragma once

#include "common/objects/attributes.h"
#include "coordinator/fronts/kmip/exchange/exchange.h"

// ---- Reading. A list may have a value twice.

// The index is that of the request, or 0.
KM_RESULT km_kmip_attribute_read(km_kmip_exchange *exchange, const km_ttlv *item, Pb__Attribute **out);
// Appends the attributes in the structures that `parent` has under these tags, such as a Template-Attribute.
KM_RESULT km_kmip_attributes_read(km_kmip_exchange *exchange, const km_ttlv *parent, uint32_t tag_in_1,
                                  uint32_t tag_in_2, km_attributes *out);
// Appends those in its Template-Attribute and its Attributes, and each Attribute that is a field of its own.
KM_RESULT km_kmip_attributes_collect(km_kmip_exchange *exchange, const km_ttlv *parent, km_attributes *out);
// Appends an attribute that the list may have already. Fails if it can have only one value, and the list has another.
KM_RESULT km_kmip_attributes_join(km_kmip_exchange *exchange, Pb__Attribute *attribute, km_attributes *list);
// The same for a field that Keymill keeps as an attribute, such as Object Type. It may be NULL.
KM_RESULT km_kmip_attributes_take_field(km_kmip_exchange *exchange, const km_ttlv *field, km_attributes *list);
// Reads an Attribute Name or an Attribute Reference as an attribute with no value. *out is NULL if KMIP has no such
// attribute.
KM_RESULT km_kmip_reference_read(km_kmip_exchange *exchange, const km_ttlv *item, Pb__Attribute **out);

// ---- Writing

// A stored attribute without the fields and the bits that are newer than the request's version. NULL if that version
// cannot express it.
Pb__Attribute *km_kmip_attribute_in_version(km_kmip_exchange *exchange, const Pb__Attribute *attribute);
// All of an object's attributes in that form, with its Unique Identifier and State.
km_attributes km_kmip_attributes_of_object(km_kmip_exchange *exchange, const Pb__Key *key);
// These two take such an attribute, or one that has the name of one that was read in this version's form.
void km_kmip_attribute_write(km_kmip_exchange *exchange, const Pb__Attribute *attribute, km_ttlv *parent);
void km_kmip_reference_write(km_kmip_exchange *exchange, const Pb__Attribute *attribute, km_ttlv *parent);
