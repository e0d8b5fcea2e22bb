// library_exit: exits while libkeymill is at work on other threads, with calls and with new connections.
#include "tests/support/library_load.h"
#include "tests/support/loopback.h"

static test_library_load load;
static km_client *unused_client;
static atomic_uint clients_opened;

// After OpenSSL's exit handler, what belongs to OpenSSL cannot be freed.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer looks for this name.
__attribute__((visibility("default"), used)) int __lsan_is_turned_off(void) {
    return 1;
}

static void *open_clients(void *unused) {
    for (;;) {
        KM_AUTO_PTR(km_client) client = NULL;
        if (km_client_open(NULL, NULL, &client).code != KM_OK || test_library_call(client).code != KM_OK)
            break;
        clients_opened++;
    }
    // A thread that has used OpenSSL, through any library, must not end while OpenSSL's exit handler runs.
    for (;;)
        pause();
    return unused;
}

// It is registered first, so it runs after OpenSSL's exit handler, as the destructor of a C++ global would. The pause
// gives the other threads time to touch what OpenSSL has freed.
static void end_slowly(void) {
    km_client_free(&unused_client);
    usleep(100 * 1000);
}

int main(void) {
    assert_int_equal(atexit(end_slowly), 0);
    assert_ok(km_client_open(NULL, NULL, &unused_client));
    assert_ok(km_client_open(NULL, NULL, &load.client));
    test_library_load_start(&load);
    pthread_t opener;
    assert_int_equal(pthread_create(&opener, NULL, open_clients, NULL), 0);
    WAIT_FOR(clients_opened > 0);
    return load.failures > 0;
}
