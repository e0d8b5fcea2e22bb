// What the module says of itself, of its one slot and of the token in it. None of this asks the cluster.
#include <stdlib.h>

#include "client/pkcs11/operations/mechanisms.h"
#include "client/pkcs11/slot.h"
#include "client/pkcs11/state/session_table.h"
#include "common/base/limits.h"

#define MANUFACTURER "Keymill"

// The standard's texts are padded with spaces, and have no NUL.
#define PUT_TEXT(field, text) put_text(field, sizeof(field), text)

static void put_text(CK_UTF8CHAR *field, size_t size, const char *text) {
    km_span bytes = km_span_of(text);
    memset(field, ' ', size);
    memcpy(field, bytes.data, KM_MIN(bytes.len, size));
}

static CK_VERSION release(void) {
    char *minor = NULL;
    CK_BYTE major = (CK_BYTE)strtoul(KM_VERSION, &minor, 10);
    return (CK_VERSION){.major = major, .minor = (CK_BYTE)strtoul(minor + 1, NULL, 10)};
}

static bool has_token(const km_ck_call *call) {
    return *call->settings->client.address;
}

CK_RV km_ck_check_token(const km_ck_call *call, CK_SLOT_ID slot) {
    if (slot != KM_CK_SLOT)
        return CKR_SLOT_ID_INVALID;
    return has_token(call) ? CKR_OK : CKR_TOKEN_NOT_PRESENT;
}

CK_RV C_GetInfo(CK_INFO *info) {
    KM_CK_BEGIN(call);
    if (!info)
        return CKR_ARGUMENTS_BAD;
    *info = (CK_INFO){.cryptokiVersion = {.major = 2, .minor = 40}, .libraryVersion = release()};
    PUT_TEXT(info->manufacturerID, MANUFACTURER);
    PUT_TEXT(info->libraryDescription, "Keymill PKCS#11 module");
    return CKR_OK;
}

CK_RV C_GetSlotList(CK_BBOOL only_with_token, CK_SLOT_ID *slots, CK_ULONG *count) {
    KM_CK_BEGIN(call);
    if (!count)
        return CKR_ARGUMENTS_BAD;
    if (!has_token(&call))
        km_ck_log(&call, "the slot is empty: set KEYMILL_ADDR, or addr in the settings file");
    const CK_SLOT_ID slot = KM_CK_SLOT;
    return km_ck_give(&slot, has_token(&call) || !only_with_token, sizeof slot, slots, count);
}

CK_RV C_GetSlotInfo(CK_SLOT_ID slot, CK_SLOT_INFO *info) {
    KM_CK_BEGIN(call);
    if (slot != KM_CK_SLOT)
        return CKR_SLOT_ID_INVALID;
    if (!info)
        return CKR_ARGUMENTS_BAD;
    // The standard allows only a removable token to be absent.
    *info = (CK_SLOT_INFO){.flags = has_token(&call) ? CKF_TOKEN_PRESENT : CKF_REMOVABLE_DEVICE,
                           .hardwareVersion = release(),
                           .firmwareVersion = release()};
    PUT_TEXT(info->slotDescription, "Keymill cluster");
    PUT_TEXT(info->manufacturerID, MANUFACTURER);
    return CKR_OK;
}

CK_RV C_GetTokenInfo(CK_SLOT_ID slot, CK_TOKEN_INFO *info) {
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_check_token(&call, slot));
    if (!info)
        return CKR_ARGUMENTS_BAD;

    km_ck_session_counts sessions = km_ck_sessions_count();
    CK_FLAGS flags = CKF_RNG | CKF_TOKEN_INITIALIZED | CKF_USER_PIN_INITIALIZED;
    *info = (CK_TOKEN_INFO){.flags = call.settings->has_credentials ? flags : flags | CKF_LOGIN_REQUIRED,
                            .ulMaxSessionCount = KM_CK_MAX_SESSIONS,
                            .ulSessionCount = sessions.all,
                            .ulMaxRwSessionCount = KM_CK_MAX_SESSIONS,
                            .ulRwSessionCount = sessions.read_write,
                            .ulMaxPinLen = KM_MAX_TOKEN_BYTES,
                            .ulTotalPublicMemory = CK_UNAVAILABLE_INFORMATION,
                            .ulFreePublicMemory = CK_UNAVAILABLE_INFORMATION,
                            .ulTotalPrivateMemory = CK_UNAVAILABLE_INFORMATION,
                            .ulFreePrivateMemory = CK_UNAVAILABLE_INFORMATION,
                            .hardwareVersion = release(),
                            .firmwareVersion = release()};
    PUT_TEXT(info->label, call.settings->token_label);
    PUT_TEXT(info->manufacturerID, MANUFACTURER);
    PUT_TEXT(info->model, "Keymill");
    // Applications put the serial number into the URIs that they save, so it must not depend on an address.
    PUT_TEXT(info->serialNumber, "1");
    PUT_TEXT(info->utcTime, "");
    return CKR_OK;
}

CK_RV C_GetMechanismList(CK_SLOT_ID slot, CK_MECHANISM_TYPE *types, CK_ULONG *count) {
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_check_token(&call, slot));
    if (!count)
        return CKR_ARGUMENTS_BAD;
    CK_MECHANISM_TYPE *all = KM_ARENA_NEW(&call.arena, CK_MECHANISM_TYPE, km_ck_mechanism_count);
    for (size_t i = 0; i < km_ck_mechanism_count; i++)
        all[i] = km_ck_mechanisms[i].type;
    return km_ck_give(all, km_ck_mechanism_count, sizeof *all, types, count);
}

CK_RV C_GetMechanismInfo(CK_SLOT_ID slot, CK_MECHANISM_TYPE type, CK_MECHANISM_INFO *info) {
    KM_CK_BEGIN(call);
    KM_CK_TRY(km_ck_check_token(&call, slot));
    if (!info)
        return CKR_ARGUMENTS_BAD;
    const km_ck_mechanism *mechanism = km_ck_mechanism_find(type);
    if (!mechanism)
        return CKR_MECHANISM_INVALID;
    *info = km_ck_mechanism_info(mechanism);
    return CKR_OK;
}

// The token never comes or goes.
CK_RV C_WaitForSlotEvent(CK_FLAGS flags, CK_SLOT_ID *slot, void *reserved) {
    KM_CK_BEGIN(call);
    if (!slot || reserved)
        return CKR_ARGUMENTS_BAD;
    return flags & CKF_DONT_BLOCK ? CKR_NO_EVENT : CKR_FUNCTION_NOT_SUPPORTED;
}
