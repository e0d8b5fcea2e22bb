// Starting, logging in and signing.
//   hang        C_Sign waits while the file is there, for a minute at most
//   garble      C_Sign flips a bit of its result
//   drop        the next C_Sign finds all sessions closed
//   final       the token says that one more wrong PIN would lock it
//   no-ecdsa    the token lacks the mechanism CKM_ECDSA
//   no-gcm      the token lacks the mechanism CKM_AES_GCM
//   hash-salt   PSS takes only a salt as long as the hash, which is SHA-256 or SHA-512
//   no-login    the token has no PIN, and C_Login fails
//   login-free  the token has its PIN, but does not say that a login is required
//   pin-vendor  a wrong PIN gets a code of the vendor's own, and the token's flags show no failed login
//   pin-failed  a wrong PIN gets CKR_FUNCTION_FAILED
//   login-down  C_Login fails with a code of the vendor's own, before the PIN is looked at
// Each C_Initialize adds a byte to the file "starts", each C_Login to "logins", and each C_Sign to "signatures".
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/modules/faulty_token/faulty_token.h"

enum { HANG_STEP_US = 20000, HANG_STEPS = 3000 };

CK_FUNCTION_LIST *real;
static CK_FUNCTION_LIST faulty;
static int folder;

bool is_on(const char *behaviour) {
    return faccessat(folder, behaviour, F_OK, 0) == 0;
}

bool take(const char *behaviour) {
    return unlinkat(folder, behaviour, 0) == 0;
}

void count(const char *file) {
    int fd = openat(folder, file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, ".", 1) != 1)
        abort();
    close(fd);
}

static CK_RV initialize(void *arguments) {
    count("starts");
    forget_view();
    return real->C_Initialize(arguments);
}

static CK_RV open_session(CK_SLOT_ID slot, CK_FLAGS flags, void *application, CK_NOTIFY notify,
                          CK_SESSION_HANDLE *session) {
    CK_RV result = real->C_OpenSession(slot, flags, application, notify, session);
    if (result == CKR_OK && is_on("no-login"))
        take_view(*session);
    return result;
}

static CK_RV sign_init(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_OBJECT_HANDLE key) {
    if (mechanism->mechanism == CKM_RSA_PKCS_PSS && is_on("hash-salt")) {
        const CK_RSA_PKCS_PSS_PARAMS *params = mechanism->pParameter;
        if (!(params->hashAlg == CKM_SHA256 && params->sLen == 32) &&
            !(params->hashAlg == CKM_SHA512 && params->sLen == 64))
            return CKR_MECHANISM_PARAM_INVALID;
    }
    return real->C_SignInit(session, mechanism, key);
}

static CK_RV sign(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG input_len, CK_BYTE *out, CK_ULONG *out_len) {
    count("signatures");
    for (int step = 0; step < HANG_STEPS && is_on("hang"); step++)
        usleep(HANG_STEP_US);
    CK_SESSION_INFO info;
    if (take("drop") && real->C_GetSessionInfo(session, &info) == CKR_OK)
        real->C_CloseAllSessions(info.slotID);
    CK_RV result = real->C_Sign(session, input, input_len, out, out_len);
    if (result == CKR_OK && out && is_on("garble"))
        out[*out_len - 1] ^= 1;
    return result;
}

static CK_RV login(CK_SESSION_HANDLE session, CK_USER_TYPE user, CK_BYTE *pin, CK_ULONG pin_len) {
    count("logins");
    if (is_on("login-down"))
        return CKR_VENDOR_DEFINED + 1;
    CK_RV result = is_on("no-login") ? CKR_USER_PIN_NOT_INITIALIZED : real->C_Login(session, user, pin, pin_len);
    if (result == CKR_OK)
        take_view(session);
    if (result == CKR_PIN_INCORRECT && is_on("pin-vendor"))
        return CKR_VENDOR_DEFINED + 2;
    return result == CKR_PIN_INCORRECT && is_on("pin-failed") ? CKR_FUNCTION_FAILED : result;
}

static CK_RV get_token_info(CK_SLOT_ID slot, CK_TOKEN_INFO *info) {
    CK_RV result = real->C_GetTokenInfo(slot, info);
    if (result == CKR_OK && is_on("final"))
        info->flags |= CKF_USER_PIN_FINAL_TRY;
    if (is_on("no-login"))
        info->flags &= ~(CKF_LOGIN_REQUIRED | CKF_USER_PIN_INITIALIZED);
    if (is_on("pin-vendor"))
        info->flags &= ~CKF_USER_PIN_COUNT_LOW;
    if (is_on("login-free"))
        info->flags &= ~CKF_LOGIN_REQUIRED;
    return result;
}

static CK_RV get_mechanism_info(CK_SLOT_ID slot, CK_MECHANISM_TYPE type, CK_MECHANISM_INFO *info) {
    if ((type == CKM_ECDSA && is_on("no-ecdsa")) || (type == CKM_AES_GCM && is_on("no-gcm")))
        return CKR_MECHANISM_INVALID;
    return real->C_GetMechanismInfo(slot, type, info);
}

__attribute__((visibility("default"))) CK_RV C_GetFunctionList(CK_FUNCTION_LIST **out) {
    if (!real) {
        const char *module = getenv("FAULTY_TOKEN_MODULE"), *path = getenv("FAULTY_TOKEN_DIR");
        void *library = module && path ? dlopen(module, RTLD_NOW) : NULL;
        CK_C_GetFunctionList get_real = library ? (CK_C_GetFunctionList)dlsym(library, "C_GetFunctionList") : NULL;
        if (!get_real || get_real(&real) != CKR_OK)
            return CKR_GENERAL_ERROR;
        folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        faulty = *real;
        add_encryption(&faulty);
        add_objects(&faulty);
        faulty.C_Initialize = initialize;
        faulty.C_OpenSession = open_session;
        faulty.C_SignInit = sign_init;
        faulty.C_Sign = sign;
        faulty.C_Login = login;
        faulty.C_GetTokenInfo = get_token_info;
        faulty.C_GetMechanismInfo = get_mechanism_info;
    }
    *out = &faulty;
    return CKR_OK;
}
