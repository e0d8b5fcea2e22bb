// C_Initialize and C_Finalize.
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/session_objects.h"
#include "client/pkcs11/state/login.h"
#include "client/pkcs11/state/module.h"
#include "client/pkcs11/state/session_table.h"

// CKF_LIBRARY_CANT_CREATE_OS_THREADS is not obeyed. GnuTLS always sets it, and gives up on a module that answers
// CKR_NEED_TO_CREATE_THREADS, although threads do it no harm.
static KM_CK_RESULT check_arguments(const CK_C_INITIALIZE_ARGS *arguments) {
    if (!arguments)
        return CKR_OK;
    int callbacks =
        !!arguments->CreateMutex + !!arguments->DestroyMutex + !!arguments->LockMutex + !!arguments->UnlockMutex;
    if (arguments->pReserved || (callbacks != 0 && callbacks != 4))
        return CKR_ARGUMENTS_BAD;
    return callbacks > 0 && !(arguments->flags & CKF_OS_LOCKING_OK) ? CKR_CANT_LOCK : CKR_OK;
}

static km_ck_module_state module_state(void) {
    KM_CK_LOCK();
    return km_ck_module;
}

// The parent's session keys stay in the cluster, because the parent still has them.
static void start_afresh_in_child(km_ck_call *call) {
    km_ck_sessions_close_all();
    if (km_ck_call_take_settings(call) == CKR_OK)
        km_ck_session_objects_destroy(call, KM_CK_OF_ALL_SESSIONS);
    km_ck_settings_free(&call->settings);
    km_ck_object_table_clear();
    km_ck_login_reset_in_child();
}

// Leaves call->settings with those that are no longer needed.
static KM_CK_RESULT start(km_ck_call *call) {
    KM_CK_LOCK();
    if (km_ck_module.initialized && !km_ck_module.inherited)
        return CKR_CRYPTOKI_ALREADY_INITIALIZED;

    // A host that has emptied its environment goes on with the settings that it had.
    if (call->settings && (*call->settings->client.address || !km_ck_module.settings)) {
        km_ck_settings *replaced = km_ck_module.settings;
        km_ck_module.settings = call->settings;
        call->settings = replaced;
    }
    km_ck_module.initialized = true;
    km_ck_module.inherited = false;
    return CKR_OK;
}

// It neither connects nor starts a thread, because many programs initialize every registered module and use none.
CK_RV C_Initialize(void *arguments) {
    KM_CK_BEGIN_UNINITIALIZED(call);
    KM_CK_TRY(check_arguments(arguments));
    if (!km_ck_module_is_usable())
        return CKR_HOST_MEMORY;

    km_ck_module_state before = module_state();
    if (before.inherited) {
        start_afresh_in_child(&call);
        return start(&call);
    }
    if (before.initialized)
        return CKR_CRYPTOKI_ALREADY_INITIALIZED;

    call.settings = km_ck_settings_new();
    if (!call.settings)
        return CKR_HOST_MEMORY;
    km_status status = km_ck_settings_read(call.settings);
    if (status.code != KM_OK)
        return km_ck_fail(&call, status.code == KM_BUSY ? CKR_HOST_MEMORY : CKR_GENERAL_ERROR, "%s", status.message);
    return start(&call);
}

static void stop(void) {
    KM_CK_LOCK();
    km_ck_module.initialized = false;
}

// It does not revoke the token, which other processes may share.
CK_RV C_Finalize(void *reserved) {
    KM_CK_BEGIN(call);
    if (reserved)
        return CKR_ARGUMENTS_BAD;

    km_ck_sessions_close_all();
    km_ck_session_objects_destroy(&call, KM_CK_OF_ALL_SESSIONS);
    stop();
    // These two again, for what other threads have added in the meantime.
    km_ck_sessions_close_all();
    km_ck_object_table_clear();

    // Some hosts finalize in the child of a fork only to initialize again.
    if (!module_state().inherited)
        km_ck_login_close(&call);
    return CKR_OK;
}
