// C_DestroyObject. The objects of a pair are destroyed one by one, although the cluster has one key for both.
#include "client/pkcs11/objects/change.h"
#include "client/pkcs11/objects/draft.h"
#include "client/pkcs11/objects/key_objects.h"
#include "client/pkcs11/objects/lookup.h"
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/search.h"
#include "client/pkcs11/objects/session_objects.h"
#include "client/pkcs11/objects/storing.h"

static KM_CK_RESULT hide_public_half(km_ck_call *call, const Pb__Key *key, CK_OBJECT_HANDLE handle) {
    km_ck_stored stored = km_ck_stored_read(key, &call->arena);
    stored.flags |= KM_CK_NO_PUBLIC_OBJECT;
    KM_CK_TRY(km_ck_change_stored(call, key, &stored));
    km_ck_object_table_remove(handle);
    return CKR_OK;
}

// Applications go on to destroy the public object too, perhaps from another process, and some keep it to verify with.
// The private key is gone already, so a failure here only makes the public object a session object.
static void keep_public_half(km_ck_call *call, const Pb__Key *key, const km_ck_object *half) {
    km_ck_object kept = *half;
    kept.identity = (km_ck_identity){.object_class = CKO_PUBLIC_KEY};
    kept.key_name = kept.version_label = (km_span){0};
    kept.extractable = kept.is_keymill_object = false;

    km_ck_object stored;
    bool is_applications = km_ck_stored_read(key, &call->arena).version > 0 && !half->is_keymill_object;
    if (is_applications && km_ck_store(call, &(km_ck_new_key){.object = &kept}, &stored, NULL) == CKR_OK) {
        kept = stored;
    } else {
        kept.on_token = false;
        kept.session = call->session;
    }

    CK_OBJECT_HANDLE handle = km_ck_object_table_find(&half->identity);
    if (handle != CK_INVALID_HANDLE && km_ck_object_table_replace(handle, NULL, &kept) != CKR_OK)
        km_ck_log(call, "the handle of the public half of '%s' is no longer valid", key->name);
}

static KM_CK_RESULT delete_key(km_ck_call *call, const Pb__Key *key, const km_ck_object *object) {
    km_status status = km_ck_delete_key(call, key);
    km_ck_search_note_change();
    KM_CK_TRY(km_ck_result(call, status));

    km_ck_drafts drafts = km_ck_key_objects(key, 0, &call->arena);
    for (size_t i = 0; i < drafts.count && km_ck_class_of(object) == CKO_PRIVATE_KEY; i++)
        if (km_ck_class_of(&drafts.items[i]) == CKO_PUBLIC_KEY)
            keep_public_half(call, key, &drafts.items[i]);
    km_ck_object_table_remove_key(key->id);
    return CKR_OK;
}

static KM_CK_RESULT destroy_token_object(km_ck_call *call, CK_OBJECT_HANDLE handle, const km_ck_object *object) {
    if (object->identity.chain_place > 0)
        return km_ck_fail(call, CKR_ACTION_PROHIBITED,
                          "the certificate is in the chain of '%s'; change that with kmsctl", km_ck_key_name(object));
    const Pb__Key *key = NULL;
    KM_CK_TRY(km_ck_lookup_key_of(call, object, &key));
    // A trimmed version may still be brought back, so it counts too.
    if (key->n_versions != 1 || key->n_trims > 0 || key->versions[0]->number != object->identity.version)
        return km_ck_fail(call, CKR_ACTION_PROHIBITED, "the key '%s' has other versions; delete it with kmsctl",
                          key->name);
    if (!key->deletion_allowed)
        return km_ck_fail(call, CKR_ACTION_PROHIBITED, "deletion is not allowed for the key '%s'", key->name);

    if (km_ck_class_of(object) == CKO_PUBLIC_KEY && !key->versions[0]->public_only)
        return hide_public_half(call, key, handle);
    return delete_key(call, key, object);
}

CK_RV C_DestroyObject(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE handle) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    KM_CK_HELD_OBJECT object = NULL;
    KM_CK_TRY(km_ck_object_table_get(&call, handle, &object));
    KM_CK_TRY(km_ck_check_may_write(&call, object));
    if (object->on_token)
        return destroy_token_object(&call, handle, object);

    if (!object->destroyable)
        return CKR_ACTION_PROHIBITED;
    if (!km_ck_object_table_remove(handle))
        return CKR_OBJECT_HANDLE_INVALID;
    km_ck_session_object_release(&call, object);
    return CKR_OK;
}
