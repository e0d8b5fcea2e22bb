// Opening and closing sessions, and logging in and out. Hosts do some of this in their exit handlers, when OpenSSL may
// be gone already, so only C_Login insists on OpenSSL.
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/session_objects.h"
#include "client/pkcs11/slot.h"
#include "client/pkcs11/state/login.h"
#include "client/pkcs11/state/session_table.h"

// libp11 waits for ever if this fails, so it does not depend on the cluster.
CK_RV C_OpenSession(CK_SLOT_ID slot, CK_FLAGS flags, void *application, CK_NOTIFY notify, CK_SESSION_HANDLE *session) {
    (void)application, (void)notify;
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_check_token(&call, slot));
    if (!session)
        return CKR_ARGUMENTS_BAD;
    if (!(flags & CKF_SERIAL_SESSION))
        return CKR_SESSION_PARALLEL_NOT_SUPPORTED;
    return km_ck_session_open(flags & CKF_RW_SESSION, session);
}

CK_RV C_CloseSession(CK_SESSION_HANDLE session) {
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_session_close(session));
    call.session = session;
    km_ck_session_objects_destroy(&call, KM_CK_OF_THIS_SESSION);
    km_ck_login_reset_if_unused(&call);
    return CKR_OK;
}

CK_RV C_CloseAllSessions(CK_SLOT_ID slot) {
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_check_token(&call, slot));
    km_ck_sessions_close_all();
    km_ck_session_objects_destroy(&call, KM_CK_OF_ALL_SESSIONS);
    km_ck_login_reset_if_unused(&call);
    return CKR_OK;
}

CK_RV C_GetSessionInfo(CK_SESSION_HANDLE session, CK_SESSION_INFO *info) {
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_call_take_session(&call, session));
    if (!info)
        return CKR_ARGUMENTS_BAD;

    bool logged_in = km_ck_is_logged_in();
    *info = (CK_SESSION_INFO){.slotID = KM_CK_SLOT, .flags = CKF_SERIAL_SESSION};
    if (call.read_write) {
        info->flags |= CKF_RW_SESSION;
        info->state = logged_in ? CKS_RW_USER_FUNCTIONS : CKS_RW_PUBLIC_SESSION;
    } else {
        info->state = logged_in ? CKS_RO_USER_FUNCTIONS : CKS_RO_PUBLIC_SESSION;
    }
    return CKR_OK;
}

CK_RV C_Login(CK_SESSION_HANDLE session, CK_USER_TYPE user, CK_UTF8CHAR *pin, CK_ULONG pin_len) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    if (!pin && pin_len > 0)
        return CKR_ARGUMENTS_BAD;
    // No key asks for the PIN at each use, and there is no security officer.
    if (user == CKU_CONTEXT_SPECIFIC)
        return CKR_OPERATION_NOT_INITIALIZED;
    if (user != CKU_USER)
        return CKR_USER_TYPE_INVALID;

    // The login before ended with no C_Logout, and its secrets must not pass to whoever this is. They go only now,
    // because deleting session keys needs a token.
    bool has_leftovers = km_ck_pin_was_refused();
    KM_CK_TRY(km_ck_log_in(&call, (km_span){pin, pin_len}));
    if (has_leftovers)
        km_ck_session_objects_destroy(&call, KM_CK_PRIVATE_OF_ALL_SESSIONS);
    return CKR_OK;
}

CK_RV C_Logout(CK_SESSION_HANDLE session) {
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_call_take_session(&call, session));
    if (!km_ck_is_logged_in())
        return CKR_USER_NOT_LOGGED_IN;
    km_ck_session_objects_destroy(&call, KM_CK_PRIVATE_OF_ALL_SESSIONS);
    km_ck_log_out(&call);
    km_ck_object_table_remove_private();
    return CKR_OK;
}
