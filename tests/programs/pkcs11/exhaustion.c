// exhaustion LABEL: a CMocka test of the module in a process that runs out of memory, descriptors or threads. LABEL is
// that of a P-256 pair.
#include "tests/programs/pkcs11/host.h"
#include "tests/support/own_process.h"
#include "tests/support/shortages.h"

static const char *label, *pin;

// A call that runs out of memory may lose what it had allocated, as the manual says.
__attribute__((visibility("default"), used)) int __lsan_is_turned_off(void) {
    return 1;
}

#define STEP(call)               \
    do {                         \
        CK_RV stepped_ = (call); \
        if (stepped_ != CKR_OK)  \
            return stepped_;     \
    } while (0)

static CK_RV find(CK_SESSION_HANDLE session, CK_ATTRIBUTE *template, CK_ULONG attributes, CK_OBJECT_HANDLE *object) {
    CK_ULONG found = 0;
    STEP(p11->C_FindObjectsInit(session, template, attributes));
    STEP(p11->C_FindObjects(session, object, 1, &found));
    // A search that ran short must fail, and not pass for an empty one.
    CHECK(found == 1);
    return p11->C_FindObjectsFinal(session);
}

static CK_RV use_every_path(void) {
    CK_SESSION_HANDLE session = 0;
    CK_OBJECT_HANDLE private_key = 0, public_key = 0, copy = 0;
    CK_BYTE point[67];
    CK_RV code = p11->C_Initialize(NULL);
    STEP(code == CKR_CRYPTOKI_ALREADY_INITIALIZED ? p11->C_CloseAllSessions(test_slot) : code);
    STEP(p11->C_GetSlotList(CK_TRUE, &test_slot, &(CK_ULONG){1}));
    STEP(p11->C_OpenSession(test_slot, CKF_SERIAL_SESSION, NULL, NULL, &session));
    STEP(p11->C_Login(session, CKU_USER, (CK_BYTE *)pin, strlen(pin)));

    STEP(find(session, TEMPLATE(NUMBER(CKA_CLASS, CKO_PRIVATE_KEY), {CKA_LABEL, (void *)label, strlen(label)}),
              &private_key));
    STEP(find(session, TEMPLATE(NUMBER(CKA_CLASS, CKO_PUBLIC_KEY)), &public_key));
    STEP(p11->C_GetAttributeValue(session, public_key, TEMPLATE({CKA_EC_POINT, point, sizeof point})));
    STEP(p11->C_CreateObject(session,
                             TEMPLATE(NUMBER(CKA_CLASS, CKO_PUBLIC_KEY), NUMBER(CKA_KEY_TYPE, CKK_EC),
                                      BYTES(CKA_EC_PARAMS, P256), {CKA_EC_POINT, point, sizeof point}),
                             &copy));
    STEP(p11->C_SetAttributeValue(session, copy, TEMPLATE(BYTES(CKA_LABEL, "a copy"))));
    STEP(test_sign(session, private_key, public_key));
    STEP(test_sign(session, private_key, copy));
    return p11->C_GenerateRandom(session, point, sizeof point);
}

// Returns whether the refusal was reached.
static bool run_with_refusal(unsigned number) {
    test_descriptors before = test_descriptors_since(NULL);
    requests = 0;
    first_refused = number;
    CK_RV code = use_every_path();
    bool reached = requests >= number;
    first_refused = 0;

    // The last three are for a thread or a descriptor, which have no code of their own.
    EXPECT(code, CKR_OK, CKR_HOST_MEMORY, CKR_DEVICE_ERROR, CKR_FUNCTION_FAILED, CKR_GENERAL_ERROR);
    if (code != CKR_OK)
        OK(use_every_path());
    OK(p11->C_Finalize(NULL));
    test_descriptors left = test_descriptors_since(&before);
    CHECK(test_descriptors_count(&left) == 0);
    return reached;
}

TEST(each_single_refusal_is_overcome_or_reported_and_the_module_goes_on) {
    unsigned number = 1;
    while (run_with_refusal(number))
        number++;
    CHECK(number > 30);
}

int main(int argc, char **argv) {
    label = argc == 2 ? argv[1] : NULL;
    pin = getenv("PKCS11_PIN");
    if (!label || !pin || C_GetFunctionList(&p11) != CKR_OK)
        return 2;
    const struct CMUnitTest tests[] = {
        MODULE_TEST(each_single_refusal_is_overcome_or_reported_and_the_module_goes_on, NULL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
