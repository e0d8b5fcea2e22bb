// C_DeriveKey, which is ECDH. The shared secret comes back to the module, and becomes a secret key like one that the
// application had supplied.
#include "client/pkcs11/objects/der_parts.h"
#include "client/pkcs11/objects/draft.h"
#include "client/pkcs11/objects/storing.h"
#include "client/pkcs11/operations/operation.h"
#include "client/pkcs11/state/cluster.h"

// Unless the template says otherwise a session secret can be read, since that is what most applications derive it for.
static KM_CK_RESULT draft_secret(km_ck_call *call, km_ck_template template, size_t shared_bytes, km_ck_object *draft) {
    CK_KEY_TYPE key_type = km_ck_key_type_in(template, CKK_GENERIC_SECRET);
    KM_CK_TRY(km_ck_draft_begin(call, template, CKO_SECRET_KEY, key_type, draft));
    draft->extractable = km_ck_template_boolean(template, CKA_EXTRACTABLE, !draft->on_token);
    if (!km_ck_template_boolean(template, CKA_SENSITIVE, draft->on_token))
        draft->flags |= KM_CK_READABLE;

    // Java gives the length 0 for the whole secret.
    CK_ULONG wanted_bytes = km_ck_template_number(template, CKA_VALUE_LEN, 0);
    draft->secret_bytes = wanted_bytes ? wanted_bytes : shared_bytes;
    if (draft->secret_bytes > shared_bytes || km_ck_template_has(template, CKA_VALUE))
        return km_ck_fail(call, CKR_TEMPLATE_INCONSISTENT, "the secret is derived, and has at most %zu bytes",
                          shared_bytes);
    return km_ck_draft_set_kind(call, draft, km_ck_key_kind_of_secret(key_type, draft->secret_bytes),
                                CKR_TEMPLATE_INCONSISTENT);
}

static KM_CK_RESULT agree(km_ck_call *call, const km_ck_object *key, km_span peer_point, km_span *secret) {
    const km_ck_public_parts peer = {.point = km_ck_point_unwrap(key->kind, peer_point)};
    if (peer.point.len == 0)
        return km_ck_fail(call, CKR_MECHANISM_PARAM_INVALID, "a point of %zu bytes is not one of %s", peer_point.len,
                          key->type->name);

    const km_data_request request = {.key = key->key_name,
                                     .input = km_ck_public_key_join(key->kind, &peer, &call->arena),
                                     .key_version = key->identity.version};
    km_data_response response = {0};
    KM_CK_TRY(
        km_ck_operate(call, KM_METHOD_AGREE, key->identity.key_id, &request, CKR_MECHANISM_PARAM_INVALID, &response));
    *secret = response.output;
    if (secret->len != key->type->key_bytes)
        return km_ck_fail(call, CKR_DEVICE_ERROR, "the shared secret has %zu bytes", secret->len);
    return CKR_OK;
}

CK_RV C_DeriveKey(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE base_key,
                  CK_ATTRIBUTE *attributes, CK_ULONG count, CK_OBJECT_HANDLE *derived_key) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    km_ck_parameters parameters;
    km_ck_template template;
    KM_CK_HELD_OBJECT key = NULL;
    if (!derived_key)
        return CKR_ARGUMENTS_BAD;
    KM_CK_TRY(km_ck_parameters_read(&call, mechanism, CKF_DERIVE, &parameters));
    KM_CK_TRY(km_ck_template_take(attributes, count, &template));
    KM_CK_TRY(km_ck_operation_key(&call, base_key, parameters.mechanism, CKA_DERIVE, &key));

    km_ck_object draft;
    km_span secret = {0};
    KM_CK_TRY(draft_secret(&call, template, key->type->key_bytes, &draft));
    KM_CK_TRY(agree(&call, key, parameters.peer_point, &secret));
    // The standard shortens a secret at its leading end.
    draft.value = km_span_from(secret, secret.len - draft.secret_bytes);
    return km_ck_object_add(&call, &draft, (km_span){0}, derived_key);
}
