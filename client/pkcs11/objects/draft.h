// Turns the template for a new object into a draft, which borrows from the template and the call's arena.
#pragma once

#include "client/pkcs11/objects/template.h"

// Checks the template, and that the session may make such an object. The draft has no kind and no value yet.
KM_CK_RESULT km_ck_draft_begin(km_ck_call *call, km_ck_template template, CK_OBJECT_CLASS object_class,
                               CK_KEY_TYPE key_type, km_ck_object *out);
// Gives the draft of a key its kind. A NULL kind is refused with `otherwise`.
KM_CK_RESULT km_ck_draft_set_kind(const km_ck_call *call, km_ck_object *draft, const km_ck_key_kind *kind,
                                  CK_RV otherwise);
// The template's key type, with the standard's types for HMAC keys taken as generic secrets.
CK_KEY_TYPE km_ck_key_type_in(km_ck_template template, CK_KEY_TYPE otherwise);
// Whether a key on a NIST curve with this template agrees, and so does not sign.
bool km_ck_template_agrees(km_ck_template template);
// Whether the session and the login allow making, changing or destroying this object.
KM_CK_RESULT km_ck_check_may_write(const km_ck_call *call, const km_ck_object *object);
