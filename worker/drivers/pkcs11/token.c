#include "worker/drivers/pkcs11/token.h"

#include "common/base/clock.h"
#include "common/base/span.h"
#include "worker/drivers/pkcs11/login.h"

enum { MAX_SLOTS = 1024 };

void km_p11_uri_free(P11KitUri **uri) {
    if (*uri)
        p11_kit_uri_free(*uri);
    *uri = NULL;
}

// No error repeats the URI, in case it holds a PIN.
km_status km_p11_uri_parse(const char *text, P11KitUri **out) {
    *out = p11_kit_uri_new();
    if (!*out)
        km_panic("out of memory");
    int result = p11_kit_uri_parse(text, P11_KIT_URI_FOR_ANY, *out);
    if (result != P11_KIT_URI_OK)
        return km_fail(KM_INVALID, "a PKCS#11 URI looks like pkcs11:token=NAME;object=NAME, and this one does not: %s",
                       p11_kit_uri_message(result));
    if (p11_kit_uri_any_unrecognized(*out))
        return km_fail(KM_INVALID, "the PKCS#11 URI has an attribute that RFC 7512 does not; module-path and "
                                   "pin-source go after a '?'");
    if (p11_kit_uri_get_pin_value(*out))
        return km_fail(KM_INVALID, "a PIN in a URI would show in ps; put it in a file, and give pin-source=FILE");
    return KM_SUCCESS;
}

km_status km_p11_token_open(const char *uri, km_p11_token *out) {
    KM_TRY(km_p11_uri_parse(uri, &out->uri));
    const char *module = p11_kit_uri_get_module_path(out->uri);
    out->pin_file = p11_kit_uri_get_pin_source(out->uri);
    if (!module)
        return km_fail(KM_INVALID, "the PKCS#11 URI must end in ?module-path=LIBRARY&pin-source=FILE");
    if (out->pin_file && km_span_starts_with(km_span_of(out->pin_file), "file:"))
        out->pin_file += strlen("file:");
    return km_p11_module_load(module, &out->module);
}

void km_p11_token_free(km_p11_token *token) {
    km_p11_uri_free(&token->uri);
}

km_status km_p11_check(km_p11_session *session, const char *call, CK_RV result) {
    session->last_result = result;
    session->answered_us = km_now_us();
    switch (result) {
    case CKR_OK:
        return KM_SUCCESS;
    case CKR_SESSION_CLOSED:
    case CKR_SESSION_HANDLE_INVALID:
    case CKR_USER_NOT_LOGGED_IN:
    case CKR_OPERATION_ACTIVE:
    case CKR_OBJECT_HANDLE_INVALID:
    case CKR_KEY_HANDLE_INVALID:
    case CKR_DEVICE_ERROR:
    case CKR_DEVICE_REMOVED:
    case CKR_TOKEN_NOT_PRESENT:
    case CKR_TOKEN_NOT_RECOGNIZED:
    case CKR_SLOT_ID_INVALID:
    case CKR_CRYPTOKI_NOT_INITIALIZED:
        session->lost = true;
        return km_p11_fail(KM_UNAVAILABLE, call, result);
    case CKR_MECHANISM_INVALID:
    case CKR_MECHANISM_PARAM_INVALID:
    case CKR_FUNCTION_NOT_SUPPORTED:
    case CKR_CURVE_NOT_SUPPORTED:
    case CKR_KEY_SIZE_RANGE:
    case CKR_ARGUMENTS_BAD:
        return km_p11_fail(KM_UNSUPPORTED, call, result);
    case CKR_DATA_LEN_RANGE:
        return km_p11_fail(KM_INVALID, call, result);
    case CKR_KEY_FUNCTION_NOT_PERMITTED:
    case CKR_ACTION_PROHIBITED:
    case CKR_TEMPLATE_INCONSISTENT:
    case CKR_TOKEN_WRITE_PROTECTED:
        return km_p11_fail(KM_PRECONDITION, call, result);
    default:
        return km_p11_fail(KM_UNAVAILABLE, call, result);
    }
}

bool km_p11_may_be_busy(const km_p11_session *session) {
    CK_RV result = session->last_result;
    return result == CKR_FUNCTION_FAILED || result == CKR_HOST_MEMORY || result == CKR_DEVICE_MEMORY;
}

bool km_p11_may_recover(const km_p11_session *session) {
    return km_p11_may_be_busy(session) || session->last_result == CKR_DEVICE_ERROR;
}

km_status km_p11_check_login(km_p11_session *session) {
    bool logged_in = false;
    km_status status = km_p11_is_logged_in(session->calls, session->handle, &logged_in);
    if (status.code == KM_OK && session->has_login && !logged_in)
        status = km_fail(KM_UNAVAILABLE, "the token was logged out");
    if (status.code != KM_OK)
        session->lost = true;
    return status;
}

bool km_p11_has_mechanism(km_p11_session *session, CK_MECHANISM_TYPE mechanism, CK_FLAGS uses, CK_ULONG size) {
    CK_MECHANISM_INFO info;
    return session->calls->C_GetMechanismInfo(session->slot, mechanism, &info) == CKR_OK &&
           (info.flags & uses) == uses &&
           (size == 0 || info.ulMaxKeySize == 0 || (info.ulMinKeySize <= size && size <= info.ulMaxKeySize));
}

static bool slot_matches(const km_p11_token *token, CK_SLOT_ID slot) {
    CK_FUNCTION_LIST *calls = token->module->calls;
    CK_SLOT_ID wanted = p11_kit_uri_get_slot_id(token->uri);
    CK_SLOT_INFO slot_info;
    CK_TOKEN_INFO token_info;
    return (wanted == (CK_SLOT_ID)-1 || wanted == slot) && calls->C_GetSlotInfo(slot, &slot_info) == CKR_OK &&
           p11_kit_uri_match_slot_info(token->uri, &slot_info) && calls->C_GetTokenInfo(slot, &token_info) == CKR_OK &&
           token_info.flags & CKF_TOKEN_INITIALIZED && p11_kit_uri_match_token_info(token->uri, &token_info);
}

// A token that comes back may be in another slot.
static KM_RESULT find_slot(km_p11_session *session) {
    CK_SLOT_ID slots[MAX_SLOTS];
    CK_ULONG count = 0, matches = 0;
    // A module may look for new slots only when it is asked for their number.
    CK_RV result = session->calls->C_GetSlotList(CK_TRUE, NULL, &count);
    count = MAX_SLOTS;
    if (result == CKR_OK)
        result = session->calls->C_GetSlotList(CK_TRUE, slots, &count);
    if (result != CKR_OK)
        return km_p11_fail(KM_UNAVAILABLE, "C_GetSlotList", result);

    for (CK_ULONG i = 0; i < KM_MIN(count, MAX_SLOTS); i++)
        if (slot_matches(session->token, slots[i])) {
            session->slot = slots[i];
            matches++;
        }
    if (matches > 1)
        return km_fail(KM_PRECONDITION, "%lu tokens match the PKCS#11 URI; add token= or serial= to it", matches);
    return matches ? KM_SUCCESS : km_fail(KM_UNAVAILABLE, "no token that is present matches the PKCS#11 URI");
}

// These three run with the module's lock held for reading.
static void close_session(km_p11_session *session) {
    if (session->handle && session->module_restarts == session->token->module->restarts)
        session->calls->C_CloseSession(session->handle);
    session->handle = 0;
}

static KM_RESULT open_session(km_p11_session *session) {
    session->calls = session->token->module->calls;
    session->module_restarts = session->token->module->restarts;
    session->openings++;
    KM_TRY(find_slot(session));

    CK_SESSION_HANDLE handle = 0;
    CK_RV result =
        session->calls->C_OpenSession(session->slot, CKF_SERIAL_SESSION | CKF_RW_SESSION, NULL, NULL, &handle);
    if (result == CKR_TOKEN_WRITE_PROTECTED)
        result = session->calls->C_OpenSession(session->slot, CKF_SERIAL_SESSION, NULL, NULL, &handle);
    if (result != CKR_OK)
        return km_p11_fail(KM_UNAVAILABLE, "C_OpenSession", result);

    session->handle = handle;
    km_status status =
        km_p11_login(session->calls, session->slot, handle, session->token->pin_file, &session->has_login);
    if (status.code != KM_OK)
        close_session(session);
    return status;
}

static KM_RESULT open_and_run(km_p11_session *session, KM_RESULT (*step)(km_p11_session *, void *), void *argument) {
    if (session->lost || session->module_restarts != session->token->module->restarts)
        close_session(session);
    session->lost = false;
    session->view_is_stale = false;
    if (!session->handle)
        KM_TRY(open_session(session));
    return step(session, argument);
}

static KM_RESULT attempt(km_p11_session *session, KM_RESULT (*step)(km_p11_session *, void *), void *argument) {
    pthread_rwlock_rdlock(&session->token->module->running);
    km_status status = open_and_run(session, step, argument);
    pthread_rwlock_unlock(&session->token->module->running);
    return status;
}

km_status km_p11_run(km_p11_session *session, KM_RESULT (*step)(km_p11_session *session, void *argument),
                     void *argument) {
    km_status status = attempt(session, step, argument);
    if (status.code != KM_OK && session->lost)
        status = attempt(session, step, argument);
    if (status.code != KM_OK && session->view_is_stale &&
        km_p11_module_refresh(session->token->module, session->module_restarts))
        status = attempt(session, step, argument);
    if (status.code == KM_UNAVAILABLE && !session->handle && km_p11_module_restart(session->token->module))
        status = attempt(session, step, argument);
    return status;
}

void km_p11_session_free(km_p11_session *session) {
    if (session->handle) {
        pthread_rwlock_rdlock(&session->token->module->running);
        close_session(session);
        pthread_rwlock_unlock(&session->token->module->running);
    }
}
