// sessions: CMocka tests of the codes that PKCS#11 2.40 gives for wrong states, slots, handles and NULL arguments.
// The module's settings must have no credentials.
#include "tests/programs/pkcs11/host.h"

static CK_SESSION_HANDLE session;
static CK_BYTE in[32], out[512];
static CK_OBJECT_HANDLE made;

#define ROOM (&(CK_ULONG){sizeof out})
#define AES_KEY NUMBER(CKA_VALUE_LEN, 32)
#define HMAC_KEY                                                                                              \
    NUMBER(CKA_CLASS, CKO_SECRET_KEY), NUMBER(CKA_KEY_TYPE, CKK_GENERIC_SECRET), BYTES(CKA_VALUE, SECRET_32), \
        YES(CKA_SIGN)

static int start(void **state) {
    (void)state;
    session = test_module_start();
    return 0;
}

static CK_STATE state_of(CK_SESSION_HANDLE handle) {
    CK_SESSION_INFO info = {.state = UNKNOWN_TYPE};
    OK(p11->C_GetSessionInfo(handle, &info));
    return info.state;
}

// ---- Every function

// A function that a module does not have may say so before it looks at anything.
static void expect_from_missing_functions(CK_SESSION_HANDLE s, CK_OBJECT_HANDLE key, CK_RV code) {
#define MISSING(call) EXPECT(call, code, CKR_FUNCTION_NOT_SUPPORTED)
    MISSING(p11->C_InitPIN(s, in, 8));
    MISSING(p11->C_SetPIN(s, in, 8, in, 8));
    MISSING(p11->C_GetOperationState(s, out, ROOM));
    MISSING(p11->C_SetOperationState(s, in, 8, 0, 0));
    MISSING(p11->C_DigestKey(s, key));
    MISSING(p11->C_SignRecoverInit(s, MECHANISM(CKM_RSA_PKCS), key));
    MISSING(p11->C_SignRecover(s, in, 8, out, ROOM));
    MISSING(p11->C_VerifyRecoverInit(s, MECHANISM(CKM_RSA_PKCS), key));
    MISSING(p11->C_VerifyRecover(s, in, 8, out, ROOM));
    MISSING(p11->C_DigestEncryptUpdate(s, in, 8, out, ROOM));
    MISSING(p11->C_DecryptDigestUpdate(s, in, 8, out, ROOM));
    MISSING(p11->C_SignEncryptUpdate(s, in, 8, out, ROOM));
    MISSING(p11->C_DecryptVerifyUpdate(s, in, 8, out, ROOM));
    MISSING(p11->C_WrapKey(s, MECHANISM(CKM_AES_KEY_WRAP), key, key, out, ROOM));
    MISSING(p11->C_UnwrapKey(s, MECHANISM(CKM_AES_KEY_WRAP), key, in, 24, TEMPLATE(AES_KEY), &made));
}

static void expect_from_functions_that_go_on(CK_SESSION_HANDLE s, CK_RV code) {
    EXPECT(p11->C_FindObjects(s, &made, 1, ROOM), code);
    EXPECT(p11->C_FindObjectsFinal(s), code);
    EXPECT(p11->C_Encrypt(s, in, 32, out, ROOM), code);
    EXPECT(p11->C_EncryptUpdate(s, in, 32, out, ROOM), code);
    EXPECT(p11->C_EncryptFinal(s, out, ROOM), code);
    EXPECT(p11->C_Decrypt(s, in, 32, out, ROOM), code);
    EXPECT(p11->C_DecryptUpdate(s, in, 32, out, ROOM), code);
    EXPECT(p11->C_DecryptFinal(s, out, ROOM), code);
    EXPECT(p11->C_Digest(s, in, 32, out, ROOM), code);
    EXPECT(p11->C_DigestUpdate(s, in, 32), code);
    EXPECT(p11->C_DigestFinal(s, out, ROOM), code);
    EXPECT(p11->C_Sign(s, in, 32, out, ROOM), code);
    EXPECT(p11->C_SignUpdate(s, in, 32), code);
    EXPECT(p11->C_SignFinal(s, out, ROOM), code);
    EXPECT(p11->C_Verify(s, in, 32, out, 64), code);
    EXPECT(p11->C_VerifyUpdate(s, in, 32), code);
    EXPECT(p11->C_VerifyFinal(s, out, 64), code);
}

static void expect_from_object_functions(CK_SESSION_HANDLE s, CK_OBJECT_HANDLE object, CK_RV code) {
    EXPECT(p11->C_CopyObject(s, object, TEMPLATE(YES(CKA_TOKEN)), &made), code);
    EXPECT(p11->C_GetObjectSize(s, object, ROOM), code);
    EXPECT(p11->C_GetAttributeValue(s, object, TEMPLATE({CKA_LABEL, out, sizeof out})), code);
    EXPECT(p11->C_SetAttributeValue(s, object, TEMPLATE(BYTES(CKA_LABEL, "new"))), code);
    EXPECT(p11->C_DestroyObject(s, object), code);
}

static void expect_from_key_functions(CK_SESSION_HANDLE s, CK_OBJECT_HANDLE key, CK_RV code) {
    CK_RSA_PKCS_OAEP_PARAMS oaep = {CKM_SHA_1, CKG_MGF1_SHA1, CKZ_DATA_SPECIFIED, NULL, 0};
    CK_ECDH1_DERIVE_PARAMS ecdh = {CKD_NULL, 0, NULL, 65, out};
    EXPECT(p11->C_EncryptInit(s, MECHANISM_WITH(CKM_RSA_PKCS_OAEP, oaep), key), code);
    EXPECT(p11->C_DecryptInit(s, MECHANISM_WITH(CKM_RSA_PKCS_OAEP, oaep), key), code);
    EXPECT(p11->C_SignInit(s, MECHANISM(CKM_ECDSA), key), code);
    EXPECT(p11->C_VerifyInit(s, MECHANISM(CKM_ECDSA), key), code);
    EXPECT(p11->C_DeriveKey(s, MECHANISM_WITH(CKM_ECDH1_DERIVE, ecdh), key,
                            TEMPLATE(NUMBER(CKA_CLASS, CKO_SECRET_KEY), NUMBER(CKA_KEY_TYPE, CKK_GENERIC_SECRET)),
                            &made),
           code);
}

static void expect_from_session_functions(CK_SESSION_HANDLE s, CK_OBJECT_HANDLE key, CK_RV code) {
    expect_from_missing_functions(s, key, code);
    expect_from_functions_that_go_on(s, code);
    expect_from_object_functions(s, key, code);
    expect_from_key_functions(s, key, code);
    EXPECT(p11->C_GetSessionInfo(s, &(CK_SESSION_INFO){0}), code);
    EXPECT(test_login(s), code);
    EXPECT(p11->C_Logout(s), code);
    EXPECT(p11->C_CreateObject(s, TEMPLATE(HMAC_KEY), &made), code);
    EXPECT(p11->C_FindObjectsInit(s, NULL, 0), code);
    EXPECT(p11->C_DigestInit(s, MECHANISM(CKM_SHA256)), code);
    EXPECT(p11->C_GenerateKey(s, MECHANISM(CKM_AES_KEY_GEN), TEMPLATE(AES_KEY), &made), code);
    EXPECT(p11->C_GenerateKeyPair(s, MECHANISM(CKM_EC_KEY_PAIR_GEN), TEMPLATE(BYTES(CKA_EC_PARAMS, P256)),
                                  TEMPLATE(YES(CKA_SIGN)), &made, &made),
           code);
    EXPECT(p11->C_SeedRandom(s, in, 32), code);
    EXPECT(p11->C_GenerateRandom(s, out, 32), code);
    EXPECT(p11->C_GetFunctionStatus(s), code, CKR_FUNCTION_NOT_PARALLEL);
    EXPECT(p11->C_CancelFunction(s), code, CKR_FUNCTION_NOT_PARALLEL);
    EXPECT(p11->C_CloseSession(s), code);
}

static void expect_from_slot_functions(CK_SLOT_ID slot, CK_RV code) {
    EXPECT(p11->C_GetSlotInfo(slot, &(CK_SLOT_INFO){0}), code);
    EXPECT(p11->C_GetTokenInfo(slot, &(CK_TOKEN_INFO){0}), code);
    EXPECT(p11->C_GetMechanismList(slot, NULL, ROOM), code);
    EXPECT(p11->C_GetMechanismInfo(slot, CKM_ECDSA, &(CK_MECHANISM_INFO){0}), code);
    EXPECT(p11->C_InitToken(slot, in, 8, in), code, CKR_FUNCTION_NOT_SUPPORTED);
    EXPECT(p11->C_OpenSession(slot, CKF_SERIAL_SESSION, NULL, NULL, &made), code);
    EXPECT(p11->C_CloseAllSessions(slot), code);
}

static void expect_not_initialized(CK_OBJECT_HANDLE key) {
    const CK_RV code = CKR_CRYPTOKI_NOT_INITIALIZED;
    EXPECT(p11->C_Finalize(NULL), code);
    EXPECT(p11->C_GetInfo(&(CK_INFO){0}), code);
    EXPECT(p11->C_GetSlotList(CK_TRUE, NULL, ROOM), code);
    EXPECT(p11->C_WaitForSlotEvent(CKF_DONT_BLOCK, &made, NULL), code, CKR_FUNCTION_NOT_SUPPORTED);
    expect_from_slot_functions(test_slot, code);
    expect_from_session_functions(session, key, code);
}

TEST(nothing_works_before_initialize_or_after_finalize) {
    expect_not_initialized(1);
    session = test_module_start();
    test_pair pair = test_pair_generate(session);
    OK(p11->C_Finalize(NULL));
    expect_not_initialized(pair.private_key);

    test_module_initialize();
    EXPECT(p11->C_GetSessionInfo(session, &(CK_SESSION_INFO){0}), CKR_SESSION_HANDLE_INVALID);
    CHECK(state_of(test_session_open()) == CKS_RW_PUBLIC_SESSION);
}

TEST(wrong_slots_and_sessions_are_refused) {
    test_pair pair = test_pair_generate(session);
    CK_SESSION_HANDLE closed = test_session_open();
    OK(p11->C_CloseSession(closed));
    // It must not take the closed one's handle, or a late call would reach a stranger's session.
    test_session_open();

    const CK_SESSION_HANDLE wrong[] = {CK_INVALID_HANDLE, closed, NO_SUCH_HANDLE, session + (1UL << 63), ~0UL};
    for (size_t i = 0; i < KM_COUNT(wrong); i++)
        expect_from_session_functions(wrong[i], pair.private_key, CKR_SESSION_HANDLE_INVALID);
    expect_from_slot_functions(test_slot + 77, CKR_SLOT_ID_INVALID);
    expect_from_slot_functions(~0UL, CKR_SLOT_ID_INVALID);
    OK(test_sign(session, pair.private_key, pair.public_key));
}

TEST(wrong_objects_and_keys_are_refused) {
    CK_OBJECT_HANDLE destroyed = test_pair_generate(session).private_key, of_closed_session = 0;
    OK(p11->C_DestroyObject(session, destroyed));
    CK_SESSION_HANDLE other = test_session_open();
    OK(p11->C_CreateObject(other, TEMPLATE(HMAC_KEY), &of_closed_session));
    OK(p11->C_CloseSession(other));
    test_pair_generate(session);

    const CK_OBJECT_HANDLE wrong[] = {CK_INVALID_HANDLE, destroyed, of_closed_session, NO_SUCH_HANDLE, ~0UL};
    for (size_t i = 0; i < KM_COUNT(wrong); i++) {
        expect_from_object_functions(session, wrong[i], CKR_OBJECT_HANDLE_INVALID);
        expect_from_key_functions(session, wrong[i], CKR_KEY_HANDLE_INVALID);
    }
}

TEST(no_operation_goes_on_before_it_has_begun) {
    expect_from_functions_that_go_on(session, CKR_OPERATION_NOT_INITIALIZED);
}

TEST(functions_that_it_lacks_say_so) {
    expect_from_missing_functions(session, test_pair_generate(session).private_key, CKR_FUNCTION_NOT_SUPPORTED);
    EXPECT(p11->C_InitToken(test_slot, in, 8, in), CKR_FUNCTION_NOT_SUPPORTED);
    EXPECT(p11->C_WaitForSlotEvent(CKF_DONT_BLOCK, &made, NULL), CKR_NO_EVENT, CKR_FUNCTION_NOT_SUPPORTED);
    EXPECT(p11->C_SeedRandom(session, in, 32), CKR_RANDOM_SEED_NOT_SUPPORTED);
    EXPECT(p11->C_GetFunctionStatus(session), CKR_FUNCTION_NOT_PARALLEL);
    EXPECT(p11->C_CancelFunction(session), CKR_FUNCTION_NOT_PARALLEL);
}

// operations.c has the functions that need an operation to be active.
TEST(null_arguments_are_refused) {
#define BAD(call) EXPECT(call, CKR_ARGUMENTS_BAD)
    CK_OBJECT_HANDLE key = test_pair_generate(session).private_key;
    CK_ATTRIBUTE curve = BYTES(CKA_EC_PARAMS, P256), signs = YES(CKA_SIGN);
    CK_ECDH1_DERIVE_PARAMS ecdh = {CKD_NULL, 0, NULL, 65, out};
    CK_MECHANISM *pair = MECHANISM(CKM_EC_KEY_PAIR_GEN), *derive = MECHANISM_WITH(CKM_ECDH1_DERIVE, ecdh);

    BAD(p11->C_GetFunctionList(NULL));
    BAD(p11->C_GetInfo(NULL));
    BAD(p11->C_GetSlotList(CK_TRUE, &made, NULL));
    BAD(p11->C_GetSlotInfo(test_slot, NULL));
    BAD(p11->C_GetTokenInfo(test_slot, NULL));
    BAD(p11->C_GetMechanismList(test_slot, &made, NULL));
    BAD(p11->C_GetMechanismInfo(test_slot, CKM_ECDSA, NULL));
    BAD(p11->C_OpenSession(test_slot, CKF_SERIAL_SESSION, NULL, NULL, NULL));
    BAD(p11->C_GetSessionInfo(session, NULL));
    BAD(p11->C_CreateObject(session, NULL, 3, &made));
    BAD(p11->C_CreateObject(session, TEMPLATE(HMAC_KEY), NULL));
    BAD(p11->C_CopyObject(session, key, NULL, 1, &made));
    BAD(p11->C_CopyObject(session, key, &signs, 1, NULL));
    BAD(p11->C_GetObjectSize(session, key, NULL));
    BAD(p11->C_GetAttributeValue(session, key, NULL, 1));
    BAD(p11->C_SetAttributeValue(session, key, NULL, 1));
    BAD(p11->C_FindObjectsInit(session, NULL, 1));
    BAD(p11->C_EncryptInit(session, NULL, key));
    BAD(p11->C_DecryptInit(session, NULL, key));
    BAD(p11->C_DigestInit(session, NULL));
    BAD(p11->C_SignInit(session, NULL, key));
    BAD(p11->C_VerifyInit(session, NULL, key));
    BAD(p11->C_GenerateKey(session, NULL, TEMPLATE(AES_KEY), &made));
    BAD(p11->C_GenerateKey(session, MECHANISM(CKM_AES_KEY_GEN), NULL, 1, &made));
    BAD(p11->C_GenerateKey(session, MECHANISM(CKM_AES_KEY_GEN), TEMPLATE(AES_KEY), NULL));
    BAD(p11->C_GenerateKeyPair(session, NULL, &curve, 1, &signs, 1, &made, &made));
    BAD(p11->C_GenerateKeyPair(session, pair, NULL, 1, &signs, 1, &made, &made));
    BAD(p11->C_GenerateKeyPair(session, pair, &curve, 1, NULL, 1, &made, &made));
    BAD(p11->C_GenerateKeyPair(session, pair, &curve, 1, &signs, 1, NULL, &made));
    BAD(p11->C_GenerateKeyPair(session, pair, &curve, 1, &signs, 1, &made, NULL));
    BAD(p11->C_GenerateRandom(session, NULL, 16));

    CK_OBJECT_HANDLE agrees = 0;
    OK(p11->C_GenerateKeyPair(session, pair, &curve, 1, TEMPLATE(YES(CKA_DERIVE)), &made, &agrees));
    BAD(p11->C_DeriveKey(session, NULL, agrees, TEMPLATE(AES_KEY), &made));
    BAD(p11->C_DeriveKey(session, derive, agrees, NULL, 1, &made));
    BAD(p11->C_DeriveKey(session, derive, agrees, TEMPLATE(AES_KEY), NULL));

    OK(p11->C_FindObjectsInit(session, NULL, 0));
    BAD(p11->C_FindObjects(session, NULL, 1, ROOM));
    BAD(p11->C_FindObjects(session, &made, 1, NULL));
    OK(p11->C_Logout(session));
    BAD(p11->C_Login(session, CKU_USER, NULL, 8));
}

// ---- The library, its slot and its sessions

static CK_RV create_mutex(void **mutex) {
    *mutex = &made;
    return CKR_OK;
}

static CK_RV use_mutex(void *mutex) {
    return mutex == &made ? CKR_OK : CKR_MUTEX_BAD;
}

TEST(initialize_checks_its_arguments) {
    CK_C_INITIALIZE_ARGS own_locks = {create_mutex, use_mutex, use_mutex, use_mutex, 0, NULL};
    EXPECT(p11->C_Initialize(&(CK_C_INITIALIZE_ARGS){.pReserved = in}), CKR_ARGUMENTS_BAD);
    EXPECT(p11->C_Initialize(&(CK_C_INITIALIZE_ARGS){.CreateMutex = create_mutex}), CKR_ARGUMENTS_BAD);
    EXPECT(p11->C_Initialize(&own_locks), CKR_OK, CKR_CANT_LOCK);
    EXPECT(p11->C_Finalize(NULL), CKR_OK, CKR_CRYPTOKI_NOT_INITIALIZED);

    // These are the flags of GnuTLS. The manual says that the module starts its threads all the same.
    own_locks.flags = CKF_OS_LOCKING_OK | CKF_LIBRARY_CANT_CREATE_OS_THREADS;
    OK(p11->C_Initialize(&own_locks));
    EXPECT(p11->C_Initialize(NULL), CKR_CRYPTOKI_ALREADY_INITIALIZED);
    EXPECT(p11->C_Finalize(in), CKR_ARGUMENTS_BAD);
    OK(p11->C_Finalize(NULL));
    OK(p11->C_Initialize(NULL));
}

TEST(lists_give_their_length_and_refuse_a_short_buffer) {
    CK_ULONG slots = 99, mechanisms = 0, room = 0;
    OK(p11->C_GetSlotList(CK_FALSE, NULL, &slots));
    EXPECT(p11->C_GetSlotList(CK_TRUE, &made, &room), CKR_BUFFER_TOO_SMALL);
    CHECK(slots == 1 && room == 1);

    OK(p11->C_GetMechanismList(test_slot, NULL, &mechanisms));
    room = 1;
    EXPECT(p11->C_GetMechanismList(test_slot, &made, &room), CKR_BUFFER_TOO_SMALL);
    CHECK(mechanisms > 1 && room == mechanisms);
    EXPECT(p11->C_GetMechanismInfo(test_slot, UNKNOWN_TYPE, &(CK_MECHANISM_INFO){0}), CKR_MECHANISM_INVALID);
}

#define IS_PADDED(field) (!memchr(field, 0, sizeof(field)))

TEST(it_describes_itself_in_fields_padded_with_blanks) {
    CK_INFO library = {0};
    CK_SLOT_INFO slot = {0};
    CK_TOKEN_INFO token = {0};
    OK(p11->C_GetInfo(&library));
    OK(p11->C_GetSlotInfo(test_slot, &slot));
    OK(p11->C_GetTokenInfo(test_slot, &token));

    CHECK(p11->version.major == 2 && p11->version.minor == 40);
    CHECK(library.cryptokiVersion.major == 2 && library.cryptokiVersion.minor == 40 && library.flags == 0);
    CHECK(IS_PADDED(library.manufacturerID) && IS_PADDED(library.libraryDescription));
    CHECK(IS_PADDED(slot.slotDescription) && IS_PADDED(slot.manufacturerID) && slot.flags & CKF_TOKEN_PRESENT);
    CHECK(IS_PADDED(token.label) && IS_PADDED(token.manufacturerID) && IS_PADDED(token.model));
    CHECK(IS_PADDED(token.serialNumber));
    const CK_FLAGS flags = CKF_RNG | CKF_LOGIN_REQUIRED | CKF_USER_PIN_INITIALIZED | CKF_TOKEN_INITIALIZED;
    CHECK((token.flags & flags) == flags);
    CHECK(token.ulMaxPinLen >= strlen(getenv("PKCS11_PIN") ?: ""));
}

TEST(a_login_is_shared_by_the_sessions_and_ends_with_the_last) {
    CK_SESSION_HANDLE reader = 0;
    EXPECT(p11->C_OpenSession(test_slot, CKF_RW_SESSION, NULL, NULL, &reader), CKR_SESSION_PARALLEL_NOT_SUPPORTED);
    OK(p11->C_OpenSession(test_slot, CKF_SERIAL_SESSION, NULL, NULL, &reader));
    CHECK(state_of(session) == CKS_RW_USER_FUNCTIONS && state_of(reader) == CKS_RO_USER_FUNCTIONS);
    EXPECT(test_login(reader), CKR_USER_ALREADY_LOGGED_IN);
    CK_OBJECT_HANDLE key = test_pair_generate(session).private_key;

    OK(p11->C_Logout(reader));
    CHECK(state_of(session) == CKS_RW_PUBLIC_SESSION && state_of(reader) == CKS_RO_PUBLIC_SESSION);
    EXPECT(p11->C_Logout(session), CKR_USER_NOT_LOGGED_IN);
    EXPECT(test_sign(session, key, 0), CKR_USER_NOT_LOGGED_IN, CKR_KEY_HANDLE_INVALID);
    EXPECT(p11->C_GetAttributeValue(session, key, TEMPLATE({CKA_LABEL, NULL, 0})), CKR_OBJECT_HANDLE_INVALID);
    EXPECT(p11->C_GenerateKey(session, MECHANISM(CKM_AES_KEY_GEN), TEMPLATE(AES_KEY, YES(CKA_PRIVATE)), &made),
           CKR_USER_NOT_LOGGED_IN);
    EXPECT(p11->C_Login(session, CKU_USER, (CK_BYTE *)"wrong", 5), CKR_PIN_INCORRECT);
    EXPECT(p11->C_Login(session, CKU_USER, in, sizeof in), CKR_PIN_INCORRECT);
    EXPECT(p11->C_Login(session, UNKNOWN_TYPE, in, 8), CKR_USER_TYPE_INVALID);
    EXPECT(p11->C_Login(session, CKU_CONTEXT_SPECIFIC, in, 8), CKR_OPERATION_NOT_INITIALIZED);

    OK(test_login(reader));
    OK(p11->C_CloseSession(reader));
    CHECK(state_of(session) == CKS_RW_USER_FUNCTIONS);
    OK(p11->C_CloseSession(session));
    session = test_session_open();
    CHECK(state_of(session) == CKS_RW_PUBLIC_SESSION);

    OK(test_login(session));
    OK(p11->C_CloseAllSessions(test_slot));
    EXPECT(p11->C_CloseSession(session), CKR_SESSION_HANDLE_INVALID);
    CHECK(state_of(test_session_open()) == CKS_RW_PUBLIC_SESSION);
}

TEST(the_number_of_sessions_has_a_limit) {
    size_t open = 1;
    while (open < 70000 && p11->C_OpenSession(test_slot, CKF_SERIAL_SESSION, NULL, NULL, &made) == CKR_OK)
        open++;
    CHECK(open == 65536);
    EXPECT(p11->C_OpenSession(test_slot, CKF_SERIAL_SESSION, NULL, NULL, &made), CKR_SESSION_COUNT);
    OK(p11->C_CloseSession(session));
    test_session_open();
}

TEST(a_read_only_session_changes_only_session_objects) {
#define READ_ONLY(call) EXPECT(call, CKR_SESSION_READ_ONLY)
    CK_SESSION_HANDLE reader = 0;
    CK_OBJECT_HANDLE own = 0;
    test_pair pair = test_pair_generate(session);
    OK(p11->C_OpenSession(test_slot, CKF_SERIAL_SESSION, NULL, NULL, &reader));

    READ_ONLY(p11->C_CreateObject(reader, TEMPLATE(HMAC_KEY, YES(CKA_TOKEN)), &made));
    READ_ONLY(p11->C_GenerateKey(reader, MECHANISM(CKM_AES_KEY_GEN), TEMPLATE(AES_KEY, YES(CKA_TOKEN)), &made));
    READ_ONLY(p11->C_GenerateKeyPair(reader, MECHANISM(CKM_EC_KEY_PAIR_GEN), TEMPLATE(BYTES(CKA_EC_PARAMS, P256)),
                                     TEMPLATE(YES(CKA_TOKEN)), &made, &made));
    READ_ONLY(p11->C_GenerateKeyPair(reader, MECHANISM(CKM_EC_KEY_PAIR_GEN),
                                     TEMPLATE(BYTES(CKA_EC_PARAMS, P256), YES(CKA_TOKEN)), NULL, 0, &made, &made));
    READ_ONLY(p11->C_SetAttributeValue(reader, pair.private_key, TEMPLATE(BYTES(CKA_LABEL, "new"))));
    READ_ONLY(p11->C_DestroyObject(reader, pair.private_key));
    READ_ONLY(p11->C_DestroyObject(reader, pair.public_key));
    OK(test_sign(reader, pair.private_key, pair.public_key));

    OK(p11->C_GenerateKey(reader, MECHANISM(CKM_AES_KEY_GEN), TEMPLATE(AES_KEY), &own));
    READ_ONLY(p11->C_CopyObject(reader, own, TEMPLATE(YES(CKA_TOKEN)), &made));
    OK(p11->C_SetAttributeValue(reader, own, TEMPLATE(BYTES(CKA_LABEL, "new"))));
    OK(p11->C_DestroyObject(reader, own));
}

int main(void) {
    test_module_load();
    const struct CMUnitTest tests[] = {
        MODULE_TEST(nothing_works_before_initialize_or_after_finalize, NULL),
        MODULE_TEST(initialize_checks_its_arguments, NULL),
        MODULE_TEST(wrong_slots_and_sessions_are_refused, start),
        MODULE_TEST(wrong_objects_and_keys_are_refused, start),
        MODULE_TEST(no_operation_goes_on_before_it_has_begun, start),
        MODULE_TEST(functions_that_it_lacks_say_so, start),
        MODULE_TEST(null_arguments_are_refused, start),
        MODULE_TEST(lists_give_their_length_and_refuse_a_short_buffer, start),
        MODULE_TEST(it_describes_itself_in_fields_padded_with_blanks, start),
        MODULE_TEST(a_login_is_shared_by_the_sessions_and_ends_with_the_last, start),
        MODULE_TEST(the_number_of_sessions_has_a_limit, start),
        MODULE_TEST(a_read_only_session_changes_only_session_objects, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
