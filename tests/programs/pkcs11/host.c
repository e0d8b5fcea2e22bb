#include "tests/programs/pkcs11/host.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/forked_child.h"

CK_FUNCTION_LIST *p11;
CK_SLOT_ID test_slot;

static atomic_uint failures;
static const char *current_case = "";
// It is kept here, since some tests empty the environment.
static char pin[256];

void *test_module_load(void) {
    const char *path = getenv("PKCS11_MODULE"), *given_pin = getenv("PKCS11_PIN");
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    CK_C_GetFunctionList get_list = library ? (CK_C_GetFunctionList)dlsym(library, "C_GetFunctionList") : NULL;
    if (!get_list || get_list(&p11) != CKR_OK) {
        dprintf(STDERR_FILENO, "cannot load the module that PKCS11_MODULE names: %s\n", dlerror());
        abort();
    }
    snprintf(pin, sizeof pin, "%s", given_pin ? given_pin : "");
    return library;
}

void test_module_initialize(void) {
    CK_SLOT_ID slots[8] = {0};
    OK(p11->C_Initialize(&(CK_C_INITIALIZE_ARGS){.flags = CKF_OS_LOCKING_OK}));
    OK(p11->C_GetSlotList(CK_TRUE, slots, &(CK_ULONG){KM_COUNT(slots)}));
    test_slot = slots[0];
}

CK_SESSION_HANDLE test_session_open(void) {
    CK_SESSION_HANDLE session = CK_INVALID_HANDLE;
    OK(p11->C_OpenSession(test_slot, CKF_SERIAL_SESSION | CKF_RW_SESSION, NULL, NULL, &session));
    return session;
}

CK_RV test_login(CK_SESSION_HANDLE session) {
    return p11->C_Login(session, CKU_USER, (CK_BYTE *)pin, strlen(pin));
}

CK_SESSION_HANDLE test_module_start(void) {
    test_module_initialize();
    CK_SESSION_HANDLE session = test_session_open();
    if (pin[0])
        OK(test_login(session));
    return session;
}

bool test_expect(CK_RV got, const CK_RV *wanted, size_t choices, const char *call, const char *names, int line) {
    for (size_t i = 0; i < choices; i++) {
        if (got == wanted[i])
            return true;
    }
    if (++failures <= 100)
        dprintf(STDERR_FILENO, "line %d %s: %.160s gave %#lx, not %s (%#lx)\n", line, current_case, call, got, names,
                wanted[0]);
    return false;
}

void test_case(const char *name) {
    current_case = name;
}

unsigned test_take_failures(void) {
    return atomic_exchange(&failures, 0);
}

int test_module_teardown(void **state) {
    (void)state;
    test_case("");
    EXPECT(p11->C_Finalize(NULL), CKR_OK, CKR_CRYPTOKI_NOT_INITIALIZED);
    return test_take_failures() == 0 ? 0 : -1;
}

void test_in_child(void (*work)(void)) {
    pid_t child = fork();
    if (child == 0) {
        test_prepare_child();
        test_take_failures();
        work();
        _exit(test_take_failures() > 0);
    }
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    EXPECT((CK_RV)status, 0);
}

test_pair test_pair_generate(CK_SESSION_HANDLE session) {
    test_pair pair = {0};
    OK(p11->C_GenerateKeyPair(session, MECHANISM(CKM_EC_KEY_PAIR_GEN),
                              TEMPLATE(YES(CKA_TOKEN), YES(CKA_VERIFY), BYTES(CKA_EC_PARAMS, P256)),
                              TEMPLATE(YES(CKA_TOKEN), YES(CKA_SIGN)), &pair.public_key, &pair.private_key));
    return pair;
}

static CK_OBJECT_HANDLE find_one(CK_SESSION_HANDLE session, CK_OBJECT_CLASS class, const char *label) {
    CK_OBJECT_HANDLE keys[2] = {0};
    CK_ULONG found = 0;
    OK(p11->C_FindObjectsInit(session, TEMPLATE(NUMBER(CKA_CLASS, class), {CKA_LABEL, (void *)label, strlen(label)})));
    OK(p11->C_FindObjects(session, keys, KM_COUNT(keys), &found));
    OK(p11->C_FindObjectsFinal(session));
    CHECK(found == 1);
    return keys[0];
}

test_pair test_pair_find(CK_SESSION_HANDLE session, const char *label) {
    return (test_pair){find_one(session, CKO_PUBLIC_KEY, label), find_one(session, CKO_PRIVATE_KEY, label)};
}

CK_RV test_sign(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key, CK_OBJECT_HANDLE verifier) {
    static atomic_uint calls;
    CK_BYTE digest[32] = {0}, signature[64];
    CK_ULONG len = sizeof signature;
    snprintf((char *)digest, sizeof digest, "%d %u", getpid(), ++calls);

    CK_RV code = p11->C_SignInit(session, MECHANISM(CKM_ECDSA), key);
    if (code == CKR_OK)
        code = p11->C_Sign(session, digest, sizeof digest, signature, &len);
    if (code != CKR_OK || verifier == CK_INVALID_HANDLE)
        return code;

    code = p11->C_VerifyInit(session, MECHANISM(CKM_ECDSA), verifier);
    return code == CKR_OK ? p11->C_Verify(session, digest, sizeof digest, signature, len) : code;
}
