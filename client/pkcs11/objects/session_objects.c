#include "client/pkcs11/objects/session_objects.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/pkcs11/objects/lookup.h"
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/stored_attributes.h"
#include "client/pkcs11/state/session_table.h"

CK_RV km_ck_session_object_add(km_ck_call *call, const km_ck_object *draft, CK_OBJECT_HANDLE *out) {
    km_ck_object own = *draft;
    own.on_token = false;
    own.session = call->session;
    CK_RV result = km_ck_object_table_put(&own, 0, out);

    // Another thread may have closed the session while the key was being made.
    bool read_write = false;
    if (result == CKR_OK && km_ck_session_find(call->session, &read_write) != CKR_OK) {
        km_ck_object_table_remove(*out);
        result = CKR_SESSION_CLOSED;
    }
    if (result != CKR_OK)
        km_ck_session_object_release(call, &own);
    return result;
}

static bool needs_same_key(const km_ck_object *object, const void *other) {
    return km_span_equal(KM_SPAN(object->identity.key_id), KM_SPAN(((const km_ck_object *)other)->identity.key_id));
}

// The flag in the cluster decides, because C_CopyObject or an operator may have made the key permanent.
static KM_CK_RESULT delete_if_still_session_key(km_ck_call *call, const km_ck_object *object) {
    const Pb__Key *key = NULL;
    KM_CK_TRY(km_ck_lookup_key_of(call, object, &key));
    if (!(km_ck_stored_read(key, &call->arena).flags & KM_CK_SESSION_KEY))
        return CKR_OK;
    return km_ck_result(call, km_ck_delete_key(call, key));
}

// False if the cluster is out of reach.
static bool release(km_ck_call *call, const km_ck_object *object, bool is_reachable) {
    if (object->deleted_by != getpid() || km_ck_object_table_has_session_object(needs_same_key, object))
        return is_reachable;
    CK_RV result = is_reachable ? delete_if_still_session_key(call, object) : CKR_DEVICE_ERROR;
    if (result != CKR_OK)
        km_ck_log(call, "the session key '%s' may be left in the cluster", km_ck_key_name(object));
    return result != CKR_DEVICE_ERROR;
}

void km_ck_session_object_release(km_ck_call *call, const km_ck_object *object) {
    release(call, object, true);
}

typedef struct {
    km_ck_session_scope scope;
    CK_SESSION_HANDLE session;
} selection;

static bool is_selected(const km_ck_object *object, const void *context) {
    const selection *wanted = context;
    if (wanted->scope == KM_CK_OF_THIS_SESSION)
        return object->session == wanted->session;
    return wanted->scope == KM_CK_OF_ALL_SESSIONS || km_ck_object_is_private(object);
}

void km_ck_session_objects_destroy(km_ck_call *call, km_ck_session_scope scope) {
    const selection wanted = {.scope = scope, .session = call->session};
    // Once the cluster has failed to answer, the host is not made to wait again for each further key.
    for (bool is_reachable = true;;) {
        KM_CK_HELD_OBJECT object = km_ck_object_table_take_session_object(is_selected, &wanted);
        if (!object)
            return;
        is_reachable = release(call, object, is_reachable);
    }
}

// ---- Exit

static KM_CK_RESULT destroy_at_exit(void) {
    KM_CK_BEGIN(call);
    km_ck_session_objects_destroy(&call, KM_CK_PRIVATE_OF_ALL_SESSIONS);
    return CKR_OK;
}

static void handle_exit(void) {
    CK_RV unreported = destroy_at_exit();
    (void)unreported;
}

// Exit handlers run in reverse order. So this one, which is registered after OpenSSL has started, runs while OpenSSL
// and the client still work.
CK_RV km_ck_session_keys_delete_at_exit(void) {
    static atomic_bool is_registered;
    if (!is_registered && atexit(handle_exit) != 0)
        return CKR_HOST_MEMORY;
    is_registered = true;
    return CKR_OK;
}
