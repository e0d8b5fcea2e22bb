// C_CreateObject: objects whose values the application supplies.
#include "client/pkcs11/objects/der_parts.h"
#include "client/pkcs11/objects/draft.h"
#include "client/pkcs11/objects/storing.h"

static KM_CK_RESULT read_certificate(const km_ck_call *call, km_ck_template template, km_ck_object *draft) {
    CK_CERTIFICATE_TYPE type = 0;
    km_ck_certificate_parts parts;
    KM_CK_TRY(km_ck_template_need_number(call, template, CKA_CERTIFICATE_TYPE, &type));
    KM_CK_TRY(km_ck_template_need_bytes(call, template, CKA_VALUE, &draft->value));
    if (type != CKC_X_509 || !km_ck_certificate_split(draft->value, &parts))
        return km_ck_fail(call, CKR_ATTRIBUTE_VALUE_INVALID, "the value is not one X.509 certificate in DER");
    return CKR_OK;
}

static KM_CK_RESULT read_secret(const km_ck_call *call, km_ck_template template, CK_KEY_TYPE key_type,
                                km_ck_object *draft) {
    KM_CK_TRY(km_ck_template_need_bytes(call, template, CKA_VALUE, &draft->value));
    draft->secret_bytes = draft->value.len;
    if (km_ck_template_number(template, CKA_VALUE_LEN, draft->value.len) != draft->value.len)
        return km_ck_fail(call, CKR_TEMPLATE_INCONSISTENT, "CKA_VALUE_LEN is not the length of CKA_VALUE");
    return km_ck_draft_set_kind(call, draft, km_ck_key_kind_of_secret(key_type, draft->value.len),
                                CKR_ATTRIBUTE_VALUE_INVALID);
}

static KM_CK_RESULT read_rsa(km_ck_call *call, km_ck_template template, km_ck_object *draft, km_span *private_key) {
    static const CK_ATTRIBUTE_TYPE attributes[KM_CK_RSA_NUMBERS] = {
        CKA_MODULUS, CKA_PUBLIC_EXPONENT, CKA_PRIVATE_EXPONENT, CKA_PRIME_1,
        CKA_PRIME_2, CKA_EXPONENT_1,      CKA_EXPONENT_2,       CKA_COEFFICIENT};
    bool is_private = km_ck_class_of(draft) == CKO_PRIVATE_KEY;
    km_span numbers[KM_CK_RSA_NUMBERS] = {0};
    for (size_t i = 0; i < (is_private ? KM_CK_RSA_NUMBERS : 2); i++)
        KM_CK_TRY(km_ck_template_need_bytes(call, template, attributes[i], &numbers[i]));
    KM_CK_TRY(km_ck_draft_set_kind(call, draft, km_ck_key_kind_of_rsa(km_ck_number_bits(numbers[0])),
                                   CKR_ATTRIBUTE_VALUE_INVALID));

    const km_ck_public_parts parts = {.modulus = numbers[0], .exponent = numbers[1]};
    if (is_private)
        *private_key = km_ck_rsa_private_key_join(draft->kind, numbers, &call->arena);
    else
        draft->value = km_ck_public_key_join(draft->kind, &parts, &call->arena);
    return CKR_OK;
}

static KM_CK_RESULT read_curve_key(km_ck_call *call, km_ck_template template, CK_KEY_TYPE key_type, km_ck_object *draft,
                                   km_span *private_key) {
    bool is_private = km_ck_class_of(draft) == CKO_PRIVATE_KEY;
    km_span curve = {0}, value = {0};
    KM_CK_TRY(km_ck_template_need_bytes(call, template, CKA_EC_PARAMS, &curve));
    KM_CK_TRY(km_ck_template_need_bytes(call, template, is_private ? CKA_VALUE : CKA_EC_POINT, &value));
    KM_CK_TRY(km_ck_draft_set_kind(call, draft,
                                   km_ck_key_kind_of_curve(key_type, curve, km_ck_template_agrees(template)),
                                   CKR_CURVE_NOT_SUPPORTED));

    const km_ck_public_parts parts = {.point = is_private ? (km_span){0} : km_ck_point_unwrap(draft->kind, value)};
    if (is_private)
        *private_key = km_ck_curve_private_key_join(draft->kind, value, &call->arena);
    else if (parts.point.len > 0)
        draft->value = km_ck_public_key_join(draft->kind, &parts, &call->arena);
    if (private_key->len == 0 && draft->value.len == 0)
        return km_ck_fail(call, CKR_ATTRIBUTE_VALUE_INVALID, "a value of %zu bytes does not fit the curve", value.len);
    return CKR_OK;
}

static bool is_supported(CK_OBJECT_CLASS object_class, CK_KEY_TYPE key_type) {
    if (object_class == CKO_SECRET_KEY)
        return key_type == CKK_AES || key_type == CKK_GENERIC_SECRET;
    if (object_class == CKO_PUBLIC_KEY || object_class == CKO_PRIVATE_KEY)
        return key_type == CKK_RSA || key_type == CKK_EC || key_type == CKK_EC_EDWARDS || key_type == CKK_EC_MONTGOMERY;
    return object_class == CKO_CERTIFICATE;
}

static KM_CK_RESULT read_object(km_ck_call *call, km_ck_template template, km_ck_object *draft, km_span *private_key) {
    CK_OBJECT_CLASS object_class = 0;
    CK_KEY_TYPE key_type = 0;
    KM_CK_TRY(km_ck_template_need_number(call, template, CKA_CLASS, &object_class));
    if (object_class == CKO_PUBLIC_KEY || object_class == CKO_PRIVATE_KEY || object_class == CKO_SECRET_KEY)
        KM_CK_TRY(km_ck_template_need_number(call, template, CKA_KEY_TYPE, &key_type));
    key_type = km_ck_key_type_in(template, key_type);
    if (!is_supported(object_class, key_type))
        return km_ck_fail(call, CKR_ATTRIBUTE_VALUE_INVALID, "the module has no objects of that class and key type");
    KM_CK_TRY(km_ck_draft_begin(call, template, object_class, key_type, draft));

    if (object_class == CKO_CERTIFICATE)
        return read_certificate(call, template, draft);
    if (object_class == CKO_SECRET_KEY)
        return read_secret(call, template, key_type, draft);
    if (key_type == CKK_RSA)
        return read_rsa(call, template, draft, private_key);
    return read_curve_key(call, template, key_type, draft, private_key);
}

CK_RV C_CreateObject(CK_SESSION_HANDLE session, CK_ATTRIBUTE *attributes, CK_ULONG count, CK_OBJECT_HANDLE *object) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    km_ck_template template;
    if (!object)
        return CKR_ARGUMENTS_BAD;
    KM_CK_TRY(km_ck_template_take(attributes, count, &template));

    km_ck_object draft;
    km_span private_key = {0};
    KM_CK_TRY(read_object(&call, template, &draft, &private_key));
    return km_ck_object_add(&call, &draft, private_key, object);
}
