#include "worker/drivers/pkcs11/objects.h"

#include "common/base/limits.h"

enum { MAX_ATTRIBUTE_BYTES = 2048 };

bool km_p11_is_root_key_id(km_span id) {
    return id.len == KM_ID_BYTES &&
           km_span_is(km_span_from(id, KM_ID_BYTES - strlen(KM_P11_ROOT_KEY_MARK)), KM_P11_ROOT_KEY_MARK);
}

km_status km_p11_find(km_p11_session *session, CK_ATTRIBUTE *template, size_t template_count, CK_OBJECT_HANDLE *found,
                      size_t *count) {
    KM_TRY(KM_P11(session, C_FindObjectsInit, template, template_count));
    km_status status = KM_SUCCESS;
    size_t total = 0;
    while (status.code == KM_OK && total < *count) {
        CK_ULONG got = 0;
        status = KM_P11(session, C_FindObjects, found + total, *count - total, &got);
        if (got == 0)
            break;
        total += KM_MIN(got, *count - total);
    }
    session->calls->C_FindObjectsFinal(session->handle);
    *count = total;
    return status;
}

static const char *name_of_class(CK_OBJECT_CLASS class) {
    if (class == CKO_SECRET_KEY)
        return "secret";
    return class == CKO_PRIVATE_KEY ? "private" : "public";
}

km_status km_p11_find_one(km_p11_session *session, CK_OBJECT_CLASS class, const km_span *id, const km_span *label,
                          CK_OBJECT_HANDLE *out) {
    CK_ATTRIBUTE template[3] = {KM_P11_NUMBER(CKA_CLASS, class)};
    size_t template_count = 1;
    if (id)
        template[template_count++] = (CK_ATTRIBUTE)KM_P11_BYTES(CKA_ID, *id);
    if (label)
        template[template_count++] = (CK_ATTRIBUTE)KM_P11_BYTES(CKA_LABEL, *label);

    CK_OBJECT_HANDLE found[2]; // The second shows that the match is not unique.
    size_t count = KM_COUNT(found);
    KM_TRY(km_p11_find(session, template, template_count, found, &count));
    const char *kind = name_of_class(class);
    if (count == 0)
        return km_fail(KM_NOT_FOUND, "the token has no %s key with that label and id", kind);
    if (count > 1)
        return km_fail(KM_PRECONDITION, "the token has several %s keys with that label and id", kind);
    *out = found[0];
    return KM_SUCCESS;
}

km_status km_p11_find_named(km_p11_session *session, CK_OBJECT_CLASS class, P11KitUri *uri, CK_OBJECT_HANDLE *out) {
    const CK_ATTRIBUTE *id = p11_kit_uri_get_attribute(uri, CKA_ID), *label = p11_kit_uri_get_attribute(uri, CKA_LABEL);
    if (!id && !label)
        return km_fail(KM_INVALID, "the PKCS#11 URI names no key; add object=LABEL or id=ID");
    return km_p11_find_one(session, class, id ? &(km_span){id->pValue, id->ulValueLen} : NULL,
                           label ? &(km_span){label->pValue, label->ulValueLen} : NULL, out);
}

km_status km_p11_read(km_p11_session *session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type, km_buffer *out) {
    CK_ATTRIBUTE attribute = {type, km_buffer_reserve(out, MAX_ATTRIBUTE_BYTES), MAX_ATTRIBUTE_BYTES};
    KM_TRY(KM_P11(session, C_GetAttributeValue, object, &attribute, 1));
    if (attribute.ulValueLen > MAX_ATTRIBUTE_BYTES)
        return km_fail(KM_PRECONDITION, "the token does not give the attribute 0x%lx of the key", type);
    out->len += attribute.ulValueLen;
    return KM_SUCCESS;
}

km_status km_p11_read_number(km_p11_session *session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type, CK_ULONG *out) {
    CK_ATTRIBUTE attribute = {type, out, sizeof *out};
    return KM_P11(session, C_GetAttributeValue, object, &attribute, 1);
}

km_status km_p11_aes_generate(km_p11_session *session, const km_p11_aes_key *wanted, CK_OBJECT_HANDLE *out) {
    CK_ATTRIBUTE template[] = {KM_P11_GUARDED(session, wanted->stored), KM_P11_NUMBER(CKA_VALUE_LEN, wanted->key_bytes),
                               KM_P11_BYTES(CKA_ID, wanted->id),        KM_P11_BYTES(CKA_LABEL, wanted->label),
                               KM_P11_FLAG(CKA_ENCRYPT, CK_TRUE),       KM_P11_FLAG(CKA_DECRYPT, CK_TRUE),
                               KM_P11_FLAG(CKA_WRAP, CK_FALSE),         KM_P11_FLAG(CKA_SIGN, CK_FALSE),
                               KM_P11_FLAG(CKA_VERIFY, CK_FALSE)};
    return KM_P11(session, C_GenerateKey, &(CK_MECHANISM){.mechanism = CKM_AES_KEY_GEN}, template, KM_COUNT(template),
                  out);
}

km_status km_p11_aes_check(km_p11_session *session, CK_OBJECT_HANDLE key, size_t key_bytes) {
    CK_ULONG type = 0, len = 0;
    KM_TRY(km_p11_read_number(session, key, CKA_KEY_TYPE, &type));
    if (type == CKK_AES)
        KM_TRY(km_p11_read_number(session, key, CKA_VALUE_LEN, &len));
    if (len != key_bytes)
        return km_fail(KM_INVALID, "the key in the token is not an AES-%zu key", key_bytes * 8);
    return KM_SUCCESS;
}
