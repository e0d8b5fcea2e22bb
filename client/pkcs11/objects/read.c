// C_GetAttributeValue and C_GetObjectSize.
#include "client/pkcs11/objects/attributes.h"
#include "client/pkcs11/objects/lookup.h"
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/stored_attributes.h"
#include "client/pkcs11/objects/template.h"

// These two functions have no result for a missing login. To a session without one, the object does not exist.
static KM_CK_RESULT get_visible(const km_ck_call *call, CK_OBJECT_HANDLE handle, const km_ck_object **out) {
    return km_ck_object_table_get(call, handle, out) == CKR_OK ? CKR_OK : CKR_OBJECT_HANDLE_INVALID;
}

static KM_CK_RESULT export_secret(km_ck_call *call, const km_ck_object *secret, km_span *out) {
    const Pb__Key *key = NULL;
    KM_CK_TRY(km_ck_lookup_key_of(call, secret, &key));
    // Another process may have made it sensitive since this handle was found.
    if (!(km_ck_stored_read(key, &call->arena).flags & KM_CK_READABLE))
        return CKR_ATTRIBUTE_SENSITIVE;

    Pb__ExportKeyRequest request = PB__EXPORT_KEY_REQUEST__INIT;
    request.key = key->name;
    request.key_version = secret->identity.version;
    Pb__ExportKeyResponse *response = NULL;
    CK_RV result = km_ck_result(call, km_ck_rpc_on_key(call, KM_METHOD_EXPORT_KEY, key, &request, &response));
    if (result == CKR_OK)
        *out = km_pb_span(response->material);
    return result == CKR_ACTION_PROHIBITED ? CKR_ATTRIBUTE_SENSITIVE : result;
}

static KM_CK_RESULT fill(km_ck_call *call, const km_ck_object *object, CK_ATTRIBUTE *attribute) {
    km_ck_value value;
    KM_CK_TRY(km_ck_attribute_read(object, attribute->type, &value));

    // An export is audited, so a question about the length alone does not cause one.
    if (attribute->type == CKA_VALUE && value.bytes.len == 0) {
        value.bytes.len = object->secret_bytes;
        if (attribute->pValue && attribute->ulValueLen >= value.bytes.len)
            KM_CK_TRY(export_secret(call, object, &value.bytes));
    }
    return km_ck_give(value.bytes.data, value.bytes.len, 1, attribute->pValue, &attribute->ulValueLen);
}

CK_RV C_GetAttributeValue(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE handle, CK_ATTRIBUTE *attributes,
                          CK_ULONG count) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    if ((!attributes && count > 0) || count > KM_CK_MAX_TEMPLATE_ATTRIBUTES)
        return CKR_ARGUMENTS_BAD;
    KM_CK_HELD_OBJECT object = NULL;
    KM_CK_TRY(get_visible(&call, handle, &object));

    // One attribute that cannot be given does not keep the others from being filled in.
    CK_RV outcome = CKR_OK;
    for (size_t i = 0; i < count; i++) {
        CK_RV result = fill(&call, object, &attributes[i]);
        if (result == CKR_OK)
            continue;
        if (result != CKR_ATTRIBUTE_SENSITIVE && result != CKR_ATTRIBUTE_TYPE_INVALID && result != CKR_BUFFER_TOO_SMALL)
            return result;
        attributes[i].ulValueLen = CK_UNAVAILABLE_INFORMATION;
        outcome = result;
    }
    return outcome;
}

CK_RV C_GetObjectSize(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE handle, CK_ULONG *size) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    if (!size)
        return CKR_ARGUMENTS_BAD;
    KM_CK_HELD_OBJECT object = NULL;
    KM_CK_TRY(get_visible(&call, handle, &object));
    *size = CK_UNAVAILABLE_INFORMATION;
    return CKR_OK;
}
