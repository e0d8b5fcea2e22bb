// A PKCS#11 module that passes every call on to the one in FAULTY_TOKEN_MODULE, and adds the faults that SoftHSM never
// has. Files in the folder FAULTY_TOKEN_DIR switch them on:
//   hang      C_Sign waits while the file is there, for a minute at most
//   garble    C_Sign flips a bit of its result
//   drop      the next C_Sign finds all sessions closed
//   final     the token says that one more wrong PIN would lock it
//   no-ecdsa  the token lacks the mechanism CKM_ECDSA
//   no-gcm    the token lacks the mechanism CKM_AES_GCM
// Each C_Login adds a byte to the file "logins".
#include <dlfcn.h>
#include <fcntl.h>
#include <p11-kit/pkcs11.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

enum { HANG_STEP_US = 20000, HANG_STEPS = 3000 };

static CK_FUNCTION_LIST *real, faulty;
static int folder;

static bool is_on(const char *fault) {
    return faccessat(folder, fault, F_OK, 0) == 0;
}

static CK_RV sign(CK_SESSION_HANDLE session, CK_BYTE *input, CK_ULONG input_len, CK_BYTE *out, CK_ULONG *out_len) {
    for (int step = 0; step < HANG_STEPS && is_on("hang"); step++)
        usleep(HANG_STEP_US);
    CK_SESSION_INFO info;
    if (unlinkat(folder, "drop", 0) == 0 && real->C_GetSessionInfo(session, &info) == CKR_OK)
        real->C_CloseAllSessions(info.slotID);
    CK_RV result = real->C_Sign(session, input, input_len, out, out_len);
    if (result == CKR_OK && out && is_on("garble"))
        out[*out_len - 1] ^= 1;
    return result;
}

static CK_RV login(CK_SESSION_HANDLE session, CK_USER_TYPE user, CK_BYTE *pin, CK_ULONG pin_len) {
    int fd = openat(folder, "logins", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, ".", 1) != 1)
        abort();
    close(fd);
    return real->C_Login(session, user, pin, pin_len);
}

static CK_RV get_token_info(CK_SLOT_ID slot, CK_TOKEN_INFO *info) {
    CK_RV result = real->C_GetTokenInfo(slot, info);
    if (result == CKR_OK && is_on("final"))
        info->flags |= CKF_USER_PIN_FINAL_TRY;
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
        faulty.C_Sign = sign;
        faulty.C_Login = login;
        faulty.C_GetTokenInfo = get_token_info;
        faulty.C_GetMechanismInfo = get_mechanism_info;
    }
    *out = &faulty;
    return CKR_OK;
}
