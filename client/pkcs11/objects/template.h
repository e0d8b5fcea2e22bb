// The lists of attributes that applications give.
#pragma once

#include "client/pkcs11/objects/object.h"
#include "client/pkcs11/state/call.h"

enum { KM_CK_MAX_TEMPLATE_ATTRIBUTES = 256 };

typedef struct {
    const CK_ATTRIBUTE *items;
    size_t count;
} km_ck_template;

// Checks the pointers and the count, which every other function here relies on.
KM_CK_RESULT km_ck_template_take(const CK_ATTRIBUTE *items, CK_ULONG count, km_ck_template *out);
// Checks that an object of this class and key type can have each attribute, that each has a value of the right size,
// and that none is given twice with different values. A vendor's attributes pass, and are not kept.
KM_CK_RESULT km_ck_template_check(const km_ck_call *call, km_ck_template template, CK_OBJECT_CLASS object_class,
                                  CK_KEY_TYPE key_type);

bool km_ck_template_has(km_ck_template template, CK_ATTRIBUTE_TYPE type);
// Empty if the template lacks it.
km_span km_ck_template_bytes(km_ck_template template, CK_ATTRIBUTE_TYPE type);
bool km_ck_template_boolean(km_ck_template template, CK_ATTRIBUTE_TYPE type, bool otherwise);
CK_ULONG km_ck_template_number(km_ck_template template, CK_ATTRIBUTE_TYPE type, CK_ULONG otherwise);
// These two fail if the template lacks it.
KM_CK_RESULT km_ck_template_need_bytes(const km_ck_call *call, km_ck_template template, CK_ATTRIBUTE_TYPE type,
                                       km_span *out);
KM_CK_RESULT km_ck_template_need_number(const km_ck_call *call, km_ck_template template, CK_ATTRIBUTE_TYPE type,
                                        CK_ULONG *out);

// Gives a draft what an application may change: the ID, the label, the subject, and the booleans that are flags. The
// template has been checked, and the draft borrows from it.
KM_CK_RESULT km_ck_template_apply(const km_ck_call *call, km_ck_template template, km_ck_object *draft);
