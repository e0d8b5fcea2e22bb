#include "tests/programs/pkcs11/signers.h"

#include "tests/support/loopback.h"

static void *sign_until_stopped(void *argument) {
    test_signers *signers = argument;
    pthread_rwlock_rdlock(&signers->between_calls);
    CK_SESSION_HANDLE session = test_session_open();
    pthread_rwlock_unlock(&signers->between_calls);

    while (!signers->stopping) {
        pthread_rwlock_rdlock(&signers->between_calls);
        OK(test_sign(session, signers->pair.private_key, signers->pair.public_key));
        pthread_rwlock_unlock(&signers->between_calls);
        signers->signatures++;
    }
    OK(p11->C_CloseSession(session));
    return NULL;
}

void test_signers_start(test_signers *signers) {
    signers->between_calls = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    for (size_t i = 0; i < KM_COUNT(signers->threads); i++)
        assert_int_equal(pthread_create(&signers->threads[i], NULL, sign_until_stopped, signers), 0);
    test_signers_await(signers);
}

void test_signers_await(test_signers *signers) {
    unsigned goal = signers->signatures + 2 * KM_COUNT(signers->threads);
    WAIT_FOR(signers->signatures >= goal);
}

void test_signers_stop(test_signers *signers) {
    signers->stopping = true;
    for (size_t i = 0; i < KM_COUNT(signers->threads); i++)
        pthread_join(signers->threads[i], NULL);
}
