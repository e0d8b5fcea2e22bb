// exit LABEL finalize|wait: exits while other threads sign with that P-256 pair. The second word says what the last
// exit handler does.
#include "tests/programs/pkcs11/host.h"

#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/loopback.h"

static test_pair pair;
static atomic_uint signatures;

// After OpenSSL's exit handler, what belongs to OpenSSL cannot be freed.
__attribute__((visibility("default"), used)) int __lsan_is_turned_off(void) {
    return 1;
}

// Calls may fail once the process is exiting, but they must not crash it.
static void *sign_for_ever(void *unused) {
    CK_SESSION_HANDLE session = test_session_open();
    for (;;)
        signatures += test_sign(session, pair.private_key, CK_INVALID_HANDLE) == CKR_OK;
    return unused;
}

// It is registered first, so it runs after OpenSSL's exit handler, as the destructor of a C++ global would. The pause
// gives the other threads time to touch what OpenSSL has freed.
static void end_slowly(void) {
    usleep(100 * 1000);
}

// Many hosts finalize their modules from such a handler.
static void finalize_late(void) {
    if (!OK(p11->C_Finalize(NULL)))
        _exit(1);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    assert_int_equal(atexit(strcmp(argv[2], "finalize") == 0 ? finalize_late : end_slowly), 0);
    test_module_load();
    pair = test_pair_find(test_module_start(), argv[1]);

    pthread_t threads[4];
    for (size_t i = 0; i < KM_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, sign_for_ever, NULL), 0);
    WAIT_FOR(signatures > 20);
    return test_take_failures() > 0;
}
