// guest LABEL: CMocka tests of the module in a host that forks and unloads it. LABEL is that of a P-256 pair.
#include <dlfcn.h>
#include <signal.h>

#include "tests/programs/pkcs11/signers.h"
#include "tests/support/loopback.h"
#include "tests/support/own_process.h"

enum { NOBODY = 65534 };

static const int signals[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGCHLD, SIGALRM};

static const char *label;
static void *library;
static CK_SESSION_HANDLE session;
static test_pair pair;
static test_descriptors before_module;

static void sign_as_before(void) {
    OK(test_sign(session, pair.private_key, pair.public_key));
}

static void start_and_sign(void) {
    session = test_module_start();
    pair = test_pair_find(session, label);
    sign_as_before();
}

static int start(void **state) {
    (void)state;
    before_module = test_descriptors_since(NULL);
    start_and_sign();
    WAIT_FOR(test_threads_named("km-").all_asleep);
    return 0;
}

// ---- Forks

static void finalize(void) {
    OK(p11->C_Finalize(NULL));
}

static void start_afresh(void) {
    test_module_initialize();
    EXPECT(p11->C_GetSessionInfo(session, &(CK_SESSION_INFO){0}), CKR_SESSION_HANDLE_INVALID);
    EXPECT(p11->C_Initialize(NULL), CKR_CRYPTOKI_ALREADY_INITIALIZED);
    finalize();
    start_and_sign();
}

static void leave_everything(void) {
    EXPECT(test_login(session), CKR_OK, CKR_USER_ALREADY_LOGGED_IN);
    OK(p11->C_Logout(session));
    OK(p11->C_CloseAllSessions(test_slot));
    finalize();
}

// Without root, the files of the token and of the client's key cannot be read again.
static void become_a_worker_of_nginx(void) {
    CHECK(clearenv() == 0);
    CHECK(geteuid() != 0 || (setgid(NOBODY) == 0 && setuid(NOBODY) == 0));
    start_and_sign();
}

static void finalize_and_start_with_no_environment(void) {
    CHECK(clearenv() == 0);
    finalize();
    start_and_sign();
}

static void become_a_daemon_with_workers(void) {
    test_in_child(become_a_worker_of_nginx);
    start_and_sign();
    WAIT_FOR(test_threads_named("km-").all_asleep);
    test_in_child(become_a_worker_of_nginx);
    test_in_child(sign_as_before);
}

TEST(children_go_on_or_start_afresh_and_the_parent_keeps_its_connection) {
    test_descriptors open_before = test_descriptors_since(&before_module);
    OK(p11->C_SignInit(session, MECHANISM(CKM_ECDSA), pair.private_key));
    CK_SESSION_HANDLE unfinished = session;
    session = test_session_open();

    test_in_child(sign_as_before);
    test_in_child(start_and_sign);
    test_in_child(start_afresh);
    test_in_child(finalize);
    test_in_child(leave_everything);
    test_in_child(become_a_worker_of_nginx);
    test_in_child(finalize_and_start_with_no_environment);
    test_in_child(become_a_daemon_with_workers);

    OK(p11->C_Sign(unfinished, (CK_BYTE[32]){1}, 32, (CK_BYTE[64]){0}, &(CK_ULONG){64}));
    sign_as_before();
    test_descriptors open_after = test_descriptors_since(&before_module);
    size_t sockets = 0;
    for (int fd = 0; fd < TEST_MAX_FD; fd++)
        sockets += open_before.inodes[fd] > 1 && open_before.inodes[fd] == open_after.inodes[fd];
    CHECK(sockets > 0);
}

static void close_the_inherited_session(void) {
    OK(p11->C_CloseSession(session));
}

static void make_a_session_key(void) {
    OK(p11->C_GenerateKeyPair(session, MECHANISM(CKM_EC_KEY_PAIR_GEN), TEMPLATE(BYTES(CKA_EC_PARAMS, P256)),
                              TEMPLATE(YES(CKA_SIGN)), &pair.public_key, &pair.private_key));
}

static void start_afresh_with_a_session_key_to_delete(void) {
    make_a_session_key();
    start_afresh();
}

TEST(a_child_does_not_delete_the_session_keys_of_its_parent) {
    make_a_session_key();
    test_in_child(start_afresh_with_a_session_key_to_delete);
    test_in_child(sign_as_before);
    test_in_child(close_the_inherited_session);
    test_in_child(finalize);
    test_in_child(start_afresh);
    sign_as_before();
}

TEST(a_fork_in_the_middle_of_other_threads_calls_harms_neither_process) {
    static test_signers signers;
    signers.pair = pair;
    test_signers_start(&signers);
    for (int i = 0; i < 12; i++) {
        // A sanitizer's own locks do not survive a fork while a thread allocates. So with one, the threads stand
        // between two calls here, and threads.c has the fork in the middle of a call.
#ifdef KM_SANITIZED
        pthread_rwlock_wrlock(&signers.between_calls);
        WAIT_FOR(test_threads_named("km-").all_asleep);
#endif
        test_in_child(i % 3 == 0 ? sign_as_before : i % 3 == 1 ? start_and_sign : leave_everything);
#ifdef KM_SANITIZED
        pthread_rwlock_unlock(&signers.between_calls);
#endif
        test_signers_await(&signers);
    }
    test_signers_stop(&signers);
}

// ---- Unloading, and what the host can see of the module

TEST(finalize_leaves_no_thread_and_no_descriptor) {
    finalize();
    test_descriptors left = test_descriptors_since(&before_module);
    CHECK(test_descriptors_count(&left) == 0);
    WAIT_FOR(test_threads_named("km-").count == 0);
}

TEST(it_is_unloaded_and_loaded_again) {
    for (int i = 0; i < 3; i++) {
        finalize();
        CHECK(dlclose(library) == 0);
        library = test_module_load();
        start_and_sign();
    }
}

static void do_nothing(void) {}

TEST(it_is_unloaded_without_finalize_while_its_threads_run) {
    CHECK(test_threads_named("km-").count > 0);
    CHECK(dlclose(library) == 0);
    // A fork runs the module's handlers, which must still be in memory.
    test_in_child(do_nothing);
    library = test_module_load();
    EXPECT(p11->C_Initialize(NULL), CKR_CRYPTOKI_ALREADY_INITIALIZED);
    sign_as_before();
    finalize();
    start_and_sign();
}

TEST(it_takes_no_signal_and_loads_no_nng) {
    test_threads threads = test_threads_named("km-");
    for (size_t i = 0; i < KM_COUNT(signals); i++) {
        struct sigaction action;
        CHECK(sigaction(signals[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL);
        CHECK(threads.count > 0 && threads.blocked_signals >> (signals[i] - 1) & 1);
    }
    CHECK(!dlopen("libnng.so.1", RTLD_NOW | RTLD_NOLOAD));
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    label = argv[1];
    // The program that started this one may have ignored them.
    for (size_t i = 0; i < KM_COUNT(signals); i++)
        signal(signals[i], SIG_DFL);
    library = test_module_load();
    const struct CMUnitTest tests[] = {
        MODULE_TEST(children_go_on_or_start_afresh_and_the_parent_keeps_its_connection, start),
        MODULE_TEST(a_child_does_not_delete_the_session_keys_of_its_parent, start),
        MODULE_TEST(a_fork_in_the_middle_of_other_threads_calls_harms_neither_process, start),
        MODULE_TEST(finalize_leaves_no_thread_and_no_descriptor, start),
        MODULE_TEST(it_is_unloaded_and_loaded_again, start),
        MODULE_TEST(it_is_unloaded_without_finalize_while_its_threads_run, start),
        MODULE_TEST(it_takes_no_signal_and_loads_no_nng, start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
