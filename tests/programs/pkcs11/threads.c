// threads LABEL HSM_LABEL WORKER_PID: CMocka tests of the module under many threads. The labels are those of P-256
// pairs. Only that worker has the second pair, and the coordinators must wait long for a silent worker.
#include <signal.h>

#include "tests/programs/pkcs11/signers.h"
#include "tests/support/loopback.h"
#include "tests/support/own_process.h"

static const char *label, *hsm_label;
static pid_t worker;
static CK_SESSION_HANDLE session;
static test_pair pair;

static int start(void **state) {
    (void)state;
    session = test_module_start();
    pair = test_pair_find(session, label);
    return 0;
}

// Whatever an application does besides signing.
static void use_objects(void) {
    CK_SESSION_HANDLE own = test_session_open();
    CK_BYTE bytes[128];
    test_pair found = test_pair_find(own, label), made = test_pair_generate(own);
    CHECK(found.private_key == pair.private_key && found.public_key == pair.public_key);
    OK(p11->C_FindObjectsInit(own, NULL, 0));
    OK(p11->C_GetAttributeValue(own, pair.public_key, TEMPLATE({CKA_EC_POINT, bytes, sizeof bytes})));
    OK(p11->C_SetAttributeValue(own, made.private_key, TEMPLATE(BYTES(CKA_LABEL, "renamed"))));
    OK(test_sign(own, made.private_key, made.public_key));
    OK(p11->C_DestroyObject(own, made.public_key));
    OK(p11->C_DestroyObject(own, made.private_key));
    OK(p11->C_GenerateRandom(own, bytes, sizeof bytes));
    OK(p11->C_CloseSession(own));
}

static void *use_objects_twice(void *unused) {
    use_objects();
    use_objects();
    return unused;
}

TEST(threads_sign_while_others_make_find_and_destroy_objects) {
    static test_signers signers;
    signers.pair = pair;
    test_signers_start(&signers);
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, use_objects_twice, NULL), 0);
    use_objects_twice(NULL);
    pthread_join(other, NULL);
    test_signers_stop(&signers);
}

// ---- A call that cannot end

static test_pair hsm_pair;
static atomic_bool has_returned;

static void *sign_on_the_hsm(void *unused) {
    CK_SESSION_HANDLE own = test_session_open();
    CK_BYTE digest[32] = {1}, signature[64];
    OK(p11->C_SignInit(own, MECHANISM(CKM_ECDSA), hsm_pair.private_key));
    pthread_setname_np(pthread_self(), "stuck");
    OK(p11->C_Sign(own, digest, sizeof digest, signature, &(CK_ULONG){sizeof signature}));
    has_returned = true;
    return unused;
}

static bool is_stuck(void) {
    test_threads stuck = test_threads_named("stuck");
    return stuck.count == 1 && stuck.all_asleep && test_threads_named("km-").all_asleep;
}

static void sign_and_finalize(void) {
    OK(test_sign(session, pair.private_key, pair.public_key));
    OK(p11->C_Finalize(NULL));
}

// If that call held a lock, the others would end only after it had timed out.
TEST(a_call_that_is_stuck_holds_up_no_other_and_no_fork) {
    static test_signers signers;
    signers.pair = pair;
    hsm_pair = test_pair_find(session, hsm_label);
    OK(test_sign(session, hsm_pair.private_key, hsm_pair.public_key));

    pthread_t stuck;
    assert_int_equal(kill(worker, SIGSTOP), 0);
    // One thread takes the signal. Until it does, the others run on and would answer the call.
    WAIT_FOR(test_threads_of(worker).all_stopped);
    assert_int_equal(pthread_create(&stuck, NULL, sign_on_the_hsm, NULL), 0);
    WAIT_FOR(is_stuck());

    test_signers_start(&signers);
    use_objects();
    CHECK(test_pair_find(session, hsm_label).private_key == hsm_pair.private_key);
    test_signers_stop(&signers);
    WAIT_FOR(is_stuck());
    test_in_child(sign_and_finalize);

    CHECK(!has_returned);
    assert_int_equal(kill(worker, SIGCONT), 0);
    pthread_join(stuck, NULL);
}

// ---- Taking away what other threads are using. The standard leaves this undefined, but hosts do it as they shut down.

static atomic_uint signatures;

static void *sign_until_refused(void *argument) {
    CK_SESSION_HANDLE own = *(CK_SESSION_HANDLE *)argument;
    CK_RV code = CKR_OK;
    while ((code = test_sign(own, pair.private_key, pair.public_key)) == CKR_OK)
        signatures++;
    EXPECT(code, CKR_SESSION_CLOSED, CKR_SESSION_HANDLE_INVALID, CKR_CRYPTOKI_NOT_INITIALIZED, CKR_USER_NOT_LOGGED_IN,
           CKR_KEY_HANDLE_INVALID, CKR_OPERATION_NOT_INITIALIZED, CKR_FUNCTION_CANCELED);
    return NULL;
}

typedef enum { CLOSE_EACH, CLOSE_ALL, LOG_OUT, FINALIZE, DESTROY_KEY, ENDINGS } ending;

static void end_under_threads(ending how) {
    CK_SESSION_HANDLE sessions[4];
    pthread_t threads[KM_COUNT(sessions)];
    if (how == DESTROY_KEY)
        pair = test_pair_generate(session);
    signatures = 0;
    for (size_t i = 0; i < KM_COUNT(threads); i++) {
        sessions[i] = test_session_open();
        assert_int_equal(pthread_create(&threads[i], NULL, sign_until_refused, &sessions[i]), 0);
    }
    WAIT_FOR(signatures >= 2 * KM_COUNT(threads));

    for (size_t i = 0; how == CLOSE_EACH && i < KM_COUNT(sessions); i++)
        OK(p11->C_CloseSession(sessions[i]));
    if (how == CLOSE_ALL)
        OK(p11->C_CloseAllSessions(test_slot));
    else if (how == LOG_OUT)
        OK(p11->C_Logout(session));
    else if (how == FINALIZE)
        OK(p11->C_Finalize(NULL));
    else if (how == DESTROY_KEY)
        OK(p11->C_DestroyObject(session, pair.private_key));

    for (size_t i = 0; i < KM_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

TEST(sessions_logins_keys_and_the_module_end_while_threads_call) {
    static const char *const names[] = {"C_CloseSession", "C_CloseAllSessions", "C_Logout", "C_Finalize",
                                        "C_DestroyObject"};
    for (int round = 0; round < 4 * ENDINGS; round++) {
        test_case(names[round % ENDINGS]);
        end_under_threads(round % ENDINGS);
        EXPECT(p11->C_Finalize(NULL), round % ENDINGS == FINALIZE ? CKR_CRYPTOKI_NOT_INITIALIZED : CKR_OK);
        start(NULL);
    }
}

static atomic_uint initializations;

static void *initialize(void *unused) {
    CK_RV code = p11->C_Initialize(NULL);
    EXPECT(code, CKR_OK, CKR_CRYPTOKI_ALREADY_INITIALIZED);
    initializations += code == CKR_OK;
    test_session_open();
    return unused;
}

TEST(one_of_many_threads_initializes_the_module) {
    pthread_t threads[6];
    for (size_t i = 0; i < KM_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, initialize, NULL), 0);
    for (size_t i = 0; i < KM_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    CHECK(initializations == 1);
}

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    label = argv[1];
    hsm_label = argv[2];
    worker = (pid_t)strtol(argv[3], NULL, 10);
    test_module_load();
    const struct CMUnitTest tests[] = {
        MODULE_TEST(threads_sign_while_others_make_find_and_destroy_objects, start),
        MODULE_TEST(a_call_that_is_stuck_holds_up_no_other_and_no_fork, start),
        MODULE_TEST(sessions_logins_keys_and_the_module_end_while_threads_call, start),
        MODULE_TEST(one_of_many_threads_initializes_the_module, NULL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
