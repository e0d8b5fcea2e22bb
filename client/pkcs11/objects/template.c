#include "client/pkcs11/objects/template.h"

#include "client/pkcs11/objects/attributes.h"
#include "client/pkcs11/objects/stored_attributes.h"
#include "common/base/utf8.h"

static km_span bytes_of(const CK_ATTRIBUTE *attribute) {
    return attribute ? (km_span){attribute->pValue, attribute->ulValueLen} : (km_span){0};
}

static const CK_ATTRIBUTE *find(km_ck_template template, CK_ATTRIBUTE_TYPE type) {
    for (size_t i = 0; i < template.count; i++)
        if (template.items[i].type == type)
            return &template.items[i];
    return NULL;
}

CK_RV km_ck_template_take(const CK_ATTRIBUTE *items, CK_ULONG count, km_ck_template *out) {
    if ((!items && count > 0) || count > KM_CK_MAX_TEMPLATE_ATTRIBUTES)
        return CKR_ARGUMENTS_BAD;
    for (size_t i = 0; i < count; i++)
        if (!items[i].pValue && items[i].ulValueLen > 0)
            return CKR_ATTRIBUTE_VALUE_INVALID;
    *out = (km_ck_template){items, count};
    return CKR_OK;
}

static bool has_right_size(const km_ck_attribute_rule *rule, size_t len) {
    if (rule->form == KM_CK_BYTES)
        return len <= KM_MAX_OBJECT_BYTES;
    return len == (rule->form == KM_CK_BOOLEAN ? sizeof(CK_BBOOL) : sizeof(CK_ULONG));
}

CK_RV km_ck_template_check(const km_ck_call *call, km_ck_template template, CK_OBJECT_CLASS object_class,
                           CK_KEY_TYPE key_type) {
    for (size_t i = 0; i < template.count; i++) {
        const CK_ATTRIBUTE *given = &template.items[i];
        const km_ck_attribute_rule *rule = km_ck_attribute_rule_of(given->type);
        if (given->type & CKA_VENDOR_DEFINED)
            continue;
        if (!rule || !km_ck_attribute_applies(rule, object_class, key_type))
            return km_ck_fail(call, CKR_ATTRIBUTE_TYPE_INVALID, "such an object has no attribute 0x%lx", given->type);
        if (!has_right_size(rule, given->ulValueLen))
            return km_ck_fail(call, CKR_ATTRIBUTE_VALUE_INVALID, "the attribute 0x%lx cannot have %lu bytes",
                              given->type, given->ulValueLen);
        if (rule->set_by_token)
            return km_ck_fail(call, CKR_ATTRIBUTE_READ_ONLY, "only the token sets the attribute 0x%lx", given->type);
        if (!km_span_equal(bytes_of(given), bytes_of(find(template, given->type))))
            return km_ck_fail(call, CKR_TEMPLATE_INCONSISTENT, "the attribute 0x%lx has two values", given->type);
    }
    return CKR_OK;
}

// ---- Reading

bool km_ck_template_has(km_ck_template template, CK_ATTRIBUTE_TYPE type) {
    return find(template, type) != NULL;
}

km_span km_ck_template_bytes(km_ck_template template, CK_ATTRIBUTE_TYPE type) {
    return bytes_of(find(template, type));
}

bool km_ck_template_boolean(km_ck_template template, CK_ATTRIBUTE_TYPE type, bool otherwise) {
    km_span bytes = km_ck_template_bytes(template, type);
    return bytes.len == sizeof(CK_BBOOL) ? bytes.data[0] : otherwise;
}

CK_ULONG km_ck_template_number(km_ck_template template, CK_ATTRIBUTE_TYPE type, CK_ULONG otherwise) {
    km_span bytes = km_ck_template_bytes(template, type);
    if (bytes.len == sizeof otherwise)
        memcpy(&otherwise, bytes.data, bytes.len);
    return otherwise;
}

CK_RV km_ck_template_need_bytes(const km_ck_call *call, km_ck_template template, CK_ATTRIBUTE_TYPE type, km_span *out) {
    if (!km_ck_template_has(template, type))
        return km_ck_fail(call, CKR_TEMPLATE_INCOMPLETE, "the template lacks the attribute 0x%lx", type);
    *out = km_ck_template_bytes(template, type);
    return CKR_OK;
}

CK_RV km_ck_template_need_number(const km_ck_call *call, km_ck_template template, CK_ATTRIBUTE_TYPE type,
                                 CK_ULONG *out) {
    km_span bytes = {0};
    KM_CK_TRY(km_ck_template_need_bytes(call, template, type, &bytes));
    *out = km_ck_template_number(template, type, 0);
    return bytes.len == sizeof *out ? CKR_OK : CKR_ATTRIBUTE_VALUE_INVALID;
}

// ---- Applying

static void apply_flag(const CK_ATTRIBUTE *given, km_ck_object *draft) {
    const km_ck_attribute_rule *rule = km_ck_attribute_rule_of(given->type);
    unsigned flag = rule ? rule->unless_flag : 0;
    // The halves of a pair share their flags, and these two would say something about the private half.
    if ((flag == KM_CK_NO_DERIVE && km_ck_class_of(draft) != CKO_PRIVATE_KEY) ||
        (flag == KM_CK_READABLE && km_ck_class_of(draft) != CKO_SECRET_KEY))
        flag = 0;
    if (flag)
        draft->flags = bytes_of(given).data[0] ? draft->flags & ~flag : draft->flags | flag;
}

CK_RV km_ck_template_apply(const km_ck_call *call, km_ck_template template, km_ck_object *draft) {
    for (size_t i = 0; i < template.count; i++) {
        const CK_ATTRIBUTE *given = &template.items[i];
        if (given->type == CKA_ID)
            draft->id = bytes_of(given);
        else if (given->type == CKA_LABEL)
            draft->label = bytes_of(given);
        else if (given->type == CKA_SUBJECT && km_ck_class_of(draft) != CKO_CERTIFICATE)
            draft->subject = bytes_of(given);
        else
            apply_flag(given, draft);
    }

    // Some applications count the NUL of a C string.
    if (draft->label.len > 0 && draft->label.data[draft->label.len - 1] == '\0')
        draft->label.len--;
    if (km_ck_template_has(template, CKA_LABEL) &&
        (draft->label.len > KM_CK_MAX_LABEL_BYTES || !km_utf8_valid(draft->label)))
        return km_ck_fail(call, CKR_ATTRIBUTE_VALUE_INVALID, "a label is UTF-8 text of at most %d bytes",
                          KM_CK_MAX_LABEL_BYTES);
    if (draft->id.len > KM_CK_MAX_ID_BYTES || draft->subject.len > KM_CK_MAX_SUBJECT_BYTES)
        return km_ck_fail(call, CKR_ATTRIBUTE_VALUE_INVALID, "an ID has at most %d bytes, and a key's subject %d",
                          KM_CK_MAX_ID_BYTES, KM_CK_MAX_SUBJECT_BYTES);
    return CKR_OK;
}
