#include "client/pkcs11/objects/storing.h"

#include <unistd.h>

#include "client/lib/submission.h"
#include "client/pkcs11/objects/key_objects.h"
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/search.h"
#include "client/pkcs11/objects/session_objects.h"
#include "client/pkcs11/objects/stored_attributes.h"
#include "client/pkcs11/state/cluster.h"
#include "common/base/clock.h"
#include "common/base/name.h"
#include "common/crypto/import_wrap.h"
#include "common/crypto/openssl.h"
#include "common/crypto/public_pem.h"
#include "common/formats/encoding.h"
#include "common/objects/object_name.h"

// ---- Names

// NULL if the label cannot be the name.
static const char *name_from_label(km_ck_call *call, const km_ck_object *object) {
    if (!object->on_token || !km_ck_object_is_private(object) || !km_name_valid(object->label) ||
        km_span_starts_with(object->label, KM_OBJECT_NAME_PREFIX))
        return NULL;
    const char *name = km_arena_text(&call->arena, object->label);
    return km_ck_patterns_match(&call->settings->keys, name) ? name : NULL;
}

static KM_RESULT draw_name(km_ck_call *call, const km_ck_object *object, const char **out) {
    uint8_t random[KM_ID_BYTES];
    KM_TRY(km_idempotency_id_draw(random));
    const char *plain = km_arena_printf(&call->arena, "pkcs11.%s", km_hex_text(KM_SPAN(random), &call->arena));

    const km_ck_patterns *patterns = &call->settings->keys;
    *out = plain;
    for (size_t i = 0; i < patterns->count && !km_ck_patterns_match(patterns, *out); i++) {
        const char *pattern = patterns->items[i];
        *out = km_arena_printf(&call->arena, "%.*s%s", (int)strcspn(pattern, "*"), pattern, plain);
    }
    if (km_ck_patterns_match(patterns, *out))
        return KM_SUCCESS;
    *out = plain;
    return object->on_token ? km_fail(KM_PRECONDITION, "the setting 'keys' would hide the new object; add 'pkcs11.*'")
                            : KM_SUCCESS;
}

// ---- Requests

static km_attributes attributes_of(const km_ck_new_key *key, km_arena *arena) {
    km_ck_stored stored = km_ck_stored_of(key->object, key->public_half);
    return km_ck_stored_attributes(&stored, arena);
}

static KM_RESULT generate(km_ck_call *call, const km_ck_new_key *key, const char *name, const Pb__Key **out) {
    const km_ck_object *object = key->object;
    Pb__CreateKeyRequest request = PB__CREATE_KEY_REQUEST__INIT;
    request.key = name;
    request.type = object->type->name;
    request.size_bytes = object->type->max_key_bytes ? (uint32_t)object->secret_bytes : 0;
    request.exportable = object->extractable;
    request.deletion_allowed = object->destroyable || !object->on_token;
    if (object->type->is_asymmetric) {
        request.backend = call->settings->backend;
        request.group = call->settings->group;
    }
    km_attributes attributes = attributes_of(key, &call->arena);
    KM_ATTRIBUTES_PUT(&request, attributes);

    Pb__CreateKeyResponse *response = NULL;
    KM_TRY(km_ck_rpc(call, KM_METHOD_CREATE_KEY, &request, &response));
    *out = response->key;
    return KM_SUCCESS;
}

static KM_RESULT wrap(km_ck_call *call, km_span material, ProtobufCBinaryData *out) {
    const Pb__GetImportKeyRequest request = PB__GET_IMPORT_KEY_REQUEST__INIT;
    Pb__GetImportKeyResponse *response = NULL;
    KM_TRY(km_ck_rpc(call, KM_METHOD_GET_IMPORT_KEY, &request, &response));

    KM_OPENSSL(EVP_PKEY) import_key = NULL;
    KM_AUTO(km_buffer) wrapped = {0};
    KM_TRY(km_import_key_from_pem(km_span_of(response->pem), &import_key));
    KM_TRY(km_import_wrap(import_key, km_hash_type_by_id(0), material, &wrapped));
    *out = km_pb_bytes(km_arena_copy(&call->arena, km_buffer_span(&wrapped)));
    return KM_SUCCESS;
}

static KM_RESULT import(km_ck_call *call, const km_ck_new_key *key, const char *name, const Pb__Key **out) {
    const km_ck_object *object = key->object;
    Pb__ImportedVersion version = PB__IMPORTED_VERSION__INIT, *versions = &version;
    if (km_ck_class_of(object) == CKO_PUBLIC_KEY)
        version.public_key_pem = km_public_pem(object->value, &call->arena);
    else
        KM_TRY(wrap(call, key->private_key.len > 0 ? key->private_key : object->value, &version.wrapped_key));

    Pb__ImportKeyRequest request = PB__IMPORT_KEY_REQUEST__INIT;
    request.key = name;
    request.type = object->type->name;
    request.versions = &versions;
    request.n_versions = 1;
    // The module reads a session secret from its own memory, so nobody needs to export that.
    request.exportable = object->extractable && (object->on_token || km_ck_class_of(object) == CKO_PRIVATE_KEY);
    request.deletion_allowed = object->destroyable || !object->on_token;
    km_attributes attributes = attributes_of(key, &call->arena);
    KM_ATTRIBUTES_PUT(&request, attributes);

    Pb__ImportKeyResponse *response = NULL;
    KM_TRY(km_ck_rpc(call, KM_METHOD_IMPORT_KEY, &request, &response));
    *out = response->key;
    return KM_SUCCESS;
}

// It stays pre-active, the state in which an object can be destroyed.
static KM_RESULT store_certificate(km_ck_call *call, const km_ck_new_key *key, const char *name, const Pb__Key **out) {
    km_attributes attributes = attributes_of(key, &call->arena);
    km_attributes_set_number(&call->arena, &attributes, KM_TAG_OBJECT_TYPE, KM_TTLV_ENUMERATION,
                             KM_KMIP_OBJECT_TYPE_CERTIFICATE);
    Pb__CreateObjectRequest request = PB__CREATE_OBJECT_REQUEST__INIT;
    request.key = name;
    request.material = km_pb_bytes(key->object->value);
    KM_ATTRIBUTES_PUT(&request, attributes);
    KM_TRY(km_ck_rpc(call, KM_METHOD_CREATE_OBJECT, &request, NULL));
    return km_ck_describe_key(call, name, out);
}

static KM_RESULT make_key(km_ck_call *call, const km_ck_new_key *key, const Pb__Key **out) {
    const km_ck_object *object = key->object;
    bool is_given = key->private_key.len > 0 || object->value.len > 0;
    __auto_type make = is_given ? import : generate;
    if (km_ck_class_of(object) == CKO_CERTIFICATE)
        make = store_certificate;

    const char *name = name_from_label(call, object);
    if (name) {
        km_status status = make(call, key, name, out);
        if (status.code != KM_EXISTS)
            return status;
    }
    KM_TRY(draw_name(call, object, &name));
    return make(call, key, name, out);
}

// ---- Objects

static const km_ck_object *of_class(km_ck_drafts drafts, CK_OBJECT_CLASS object_class) {
    for (size_t i = 0; i < drafts.count; i++)
        if (km_ck_class_of(&drafts.items[i]) == object_class)
            return &drafts.items[i];
    return NULL;
}

// The cluster knows nothing of a session object's attributes.
static km_ck_object session_object(const km_ck_object *draft, const km_ck_object *stored) {
    km_ck_object object = *draft;
    object.identity = stored->identity;
    object.key_name = stored->key_name;
    object.version_label = stored->version_label;
    object.deleted_by = getpid();
    if (object.value.len == 0)
        object.value = stored->value;
    return object;
}

static KM_CK_RESULT check_secret_size(const km_ck_call *call, const km_ck_object *secret) {
    const km_key_type *type = secret->type;
    if (type->object_only || secret->secret_bytes < type->key_bytes ||
        secret->secret_bytes > KM_MAX(type->key_bytes, type->max_key_bytes))
        return km_ck_fail(call,
                          secret->on_token && !secret->generated ? CKR_ATTRIBUTE_VALUE_INVALID : CKR_KEY_SIZE_RANGE,
                          "an AES key has 16 or 32 bytes, and a generic secret %d to %d, not %zu",
                          KM_MIN_HMAC_KEY_BYTES, KM_MAX_HMAC_KEY_BYTES, secret->secret_bytes);
    return CKR_OK;
}

CK_RV km_ck_store(km_ck_call *call, const km_ck_new_key *key, km_ck_object *out, km_ck_object *public_half) {
    if (km_ck_class_of(key->object) == CKO_SECRET_KEY)
        KM_CK_TRY(check_secret_size(call, key->object));
    if (!key->object->on_token)
        KM_CK_TRY(km_ck_session_keys_delete_at_exit());

    const Pb__Key *made = NULL;
    km_status status = make_key(call, key, &made);
    km_ck_search_note_change();
    KM_CK_TRY(km_ck_result(call, status));

    km_ck_drafts drafts = made ? km_ck_key_objects(made, 0, &call->arena) : (km_ck_drafts){0};
    const km_ck_object *object = of_class(drafts, km_ck_class_of(key->object));
    const km_ck_object *half = of_class(drafts, CKO_PUBLIC_KEY);
    if (!object || (key->public_half && !half))
        return km_ck_fail(call, CKR_DEVICE_ERROR, "the cluster has made a key that the module cannot show");

    if (key->public_half)
        *public_half = *half;
    *out = key->object->on_token ? *object : session_object(key->object, object);
    return CKR_OK;
}

CK_RV km_ck_object_add_stored(km_ck_call *call, const km_ck_object *draft, CK_OBJECT_HANDLE *out) {
    return draft->on_token ? km_ck_object_table_put(draft, km_now_us(), out)
                           : km_ck_session_object_add(call, draft, out);
}

CK_RV km_ck_object_add(km_ck_call *call, const km_ck_object *draft, km_span private_key, CK_OBJECT_HANDLE *out) {
    if (!draft->on_token && draft->value.len > 0)
        return km_ck_session_object_add(call, draft, out);
    km_ck_object stored;
    KM_CK_TRY(km_ck_store(call, &(km_ck_new_key){.object = draft, .private_key = private_key}, &stored, NULL));
    return km_ck_object_add_stored(call, &stored, out);
}

CK_RV km_ck_secret_upload(km_ck_call *call, CK_OBJECT_HANDLE handle, const km_ck_object **object) {
    km_ck_object stored;
    KM_CK_TRY(km_ck_store(call, &(km_ck_new_key){.object = *object}, &stored, NULL));
    CK_RV result = km_ck_object_table_replace(handle, *object, &stored);
    // Another thread may have uploaded or destroyed the secret meanwhile, and then this key is not needed.
    if (result != CKR_OK)
        km_ck_session_object_release(call, &stored);
    if (result == CKR_HOST_MEMORY)
        return result;

    km_ck_object_free(object);
    KM_CK_TRY(km_ck_object_table_get(call, handle, object));
    return km_ck_object_is_in_cluster(*object) ? CKR_OK : CKR_FUNCTION_FAILED;
}
