// The attributes of the standard: which objects have each, who may set it, and its value for an object.
#pragma once

#include "client/pkcs11/objects/object.h"

typedef enum { KM_CK_BOOLEAN, KM_CK_NUMBER, KM_CK_BYTES } km_ck_value_form;

typedef struct {
    CK_ATTRIBUTE_TYPE type;
    km_ck_value_form form;
    unsigned holders; // The sorts of object that have it.
    bool set_by_token;
    unsigned unless_flag; // A boolean that is true unless the object has this flag.
} km_ck_attribute_rule;

// NULL if the module knows no such attribute.
const km_ck_attribute_rule *km_ck_attribute_rule_of(CK_ATTRIBUTE_TYPE type);
// `key_type` counts only for a public or a private key.
bool km_ck_attribute_applies(const km_ck_attribute_rule *rule, CK_OBJECT_CLASS object_class, CK_KEY_TYPE key_type);

// `bytes` points into the object, or into this struct.
typedef struct {
    km_span bytes;
    uint8_t storage[144]; // Enough for a point of P-521 in an OCTET STRING.
} km_ck_value;

// None of these allocates, so they may run under the module's lock.
// Fails with CKR_ATTRIBUTE_TYPE_INVALID or CKR_ATTRIBUTE_SENSITIVE. The value of a secret that may be read, but is in
// the cluster, is empty.
KM_CK_RESULT km_ck_attribute_read(const km_ck_object *object, CK_ATTRIBUTE_TYPE type, km_ck_value *out);
bool km_ck_attribute_is_true(const km_ck_object *object, CK_ATTRIBUTE_TYPE type);
// Whether the object has that attribute with that value.
bool km_ck_attribute_matches(const km_ck_object *object, const CK_ATTRIBUTE *wanted);
