#include "client/pkcs11/objects/draft.h"

#include "client/pkcs11/state/login.h"

CK_KEY_TYPE km_ck_key_type_in(km_ck_template template, CK_KEY_TYPE otherwise) {
    CK_KEY_TYPE type = km_ck_template_number(template, CKA_KEY_TYPE, otherwise);
    bool is_hmac =
        type == CKK_SHA224_HMAC || type == CKK_SHA256_HMAC || type == CKK_SHA384_HMAC || type == CKK_SHA512_HMAC;
    return is_hmac ? CKK_GENERIC_SECRET : type;
}

// pkcs11-tool asks for both uses unless it is told otherwise, and most of its users want to sign.
bool km_ck_template_agrees(km_ck_template template) {
    return km_ck_template_boolean(template, CKA_DERIVE, false) && !km_ck_template_boolean(template, CKA_SIGN, false) &&
           !km_ck_template_boolean(template, CKA_VERIFY, false);
}

CK_RV km_ck_check_may_write(const km_ck_call *call, const km_ck_object *object) {
    if (object->on_token && !call->read_write)
        return CKR_SESSION_READ_ONLY;
    if ((object->on_token || km_ck_object_is_private(object)) && !km_ck_has_access(call))
        return CKR_USER_NOT_LOGGED_IN;
    return CKR_OK;
}

// A template may ask for uses that the key cannot have, such as wrapping: applications do that by habit, and can read
// back what they got. But one that asks for a protection which the module lacks is refused.
static KM_CK_RESULT check_promises(const km_ck_call *call, km_ck_template template) {
    if (km_ck_template_boolean(template, CKA_TRUSTED, false))
        return km_ck_fail(call, CKR_ATTRIBUTE_READ_ONLY, "only a security officer may set CKA_TRUSTED");
    if (km_ck_template_boolean(template, CKA_ALWAYS_AUTHENTICATE, false) ||
        !km_ck_template_boolean(template, CKA_COPYABLE, true))
        return km_ck_fail(call, CKR_ATTRIBUTE_VALUE_INVALID,
                          "the module has no keys that are CKA_ALWAYS_AUTHENTICATE, or are not CKA_COPYABLE");
    return CKR_OK;
}

CK_RV km_ck_draft_begin(km_ck_call *call, km_ck_template template, CK_OBJECT_CLASS object_class, CK_KEY_TYPE key_type,
                        km_ck_object *out) {
    if (km_ck_template_number(template, CKA_CLASS, object_class) != object_class ||
        km_ck_key_type_in(template, key_type) != key_type)
        return km_ck_fail(call, CKR_TEMPLATE_INCONSISTENT, "the template's class or key type is not the mechanism's");
    KM_CK_TRY(km_ck_template_check(call, template, object_class, key_type));
    KM_CK_TRY(check_promises(call, template));

    *out = (km_ck_object){.identity.object_class = object_class,
                          .on_token = km_ck_template_boolean(template, CKA_TOKEN, false),
                          .extractable = km_ck_template_boolean(template, CKA_EXTRACTABLE, false),
                          .destroyable = km_ck_template_boolean(template, CKA_DESTROYABLE, true)};
    KM_CK_TRY(km_ck_template_apply(call, template, out));
    return km_ck_check_may_write(call, out);
}

CK_RV km_ck_draft_set_kind(const km_ck_call *call, km_ck_object *draft, const km_ck_key_kind *kind, CK_RV otherwise) {
    if (!kind)
        return km_ck_fail(call, otherwise, "Keymill has no key of that type with that size or curve");
    if (draft->on_token && !km_ck_patterns_match(&call->settings->types, kind->type_name))
        return km_ck_fail(call, CKR_ACTION_PROHIBITED, "the setting 'types' would hide a key of type %s",
                          kind->type_name);
    draft->kind = kind;
    draft->type = km_ck_key_kind_type(kind);
    return CKR_OK;
}
