// library_host: CMocka tests of what libkeymill does to the process that uses it, against the cluster that the
// environment names. That must be one address.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <openssl/err.h>

#include "common/base/memory.h"
#include "tests/support/library_load.h"
#include "tests/support/loopback.h"
#include "tests/support/own_process.h"

static km_client *client;
static test_descriptors before_client;

static void open_and_call(void) {
    before_client = test_descriptors_since(NULL);
    assert_ok(km_client_open(NULL, NULL, &client));
    assert_ok(test_library_call(client));
    WAIT_FOR(test_threads_named("km-").all_asleep);
}

TEST(lone_blocking_calls_wake_no_other_thread) {
    open_and_call();
    test_threads before = test_threads_named("km-client");
    for (int i = 0; i < 200; i++)
        assert_ok(test_library_call(client));
    assert_int_equal(before.count, 1);
    // A reply that is very late brings a ping, and km-client then waits for the answer to that.
    assert_in_range(test_threads_named("km-client").context_switches - before.context_switches, 0, 20);
}

static bool sleeps_through(int milliseconds) {
    uint64_t switches = test_threads_named("km-").context_switches;
    usleep((useconds_t)milliseconds * 1000);
    return test_threads_named("km-").context_switches == switches;
}

TEST(an_idle_client_wakes_no_thread_and_a_freed_one_leaves_nothing) {
    open_and_call();
    WAIT_FOR(sleeps_through(300));
    km_client_free(&client);
    test_descriptors left = test_descriptors_since(&before_client);
    assert_int_equal(test_descriptors_count(&left), 0);
    WAIT_FOR(test_threads_named("km-").count == 0);
}

TEST(its_threads_block_signals_and_its_descriptors_close_on_exec) {
    open_and_call();
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGCHLD, SIGALRM, SIGUSR1};
    test_threads threads = test_threads_named("km-");
    assert_true(threads.count > 0);
    for (size_t i = 0; i < KM_COUNT(signals); i++)
        assert_true(threads.blocked_signals >> (signals[i] - 1) & 1);

    test_descriptors opened = test_descriptors_since(&before_client);
    assert_int_equal(test_descriptors_count(&opened), 2);
    for (int fd = 0; fd < TEST_MAX_FD; fd++)
        assert_true(!opened.inodes[fd] || fcntl(fd, F_GETFD) == FD_CLOEXEC);
}

// The next write to the client's socket fails with EPIPE.
static void break_connection(void) {
    test_descriptors opened = test_descriptors_since(&before_client);
    int broken = 0;
    for (int fd = 0; fd < TEST_MAX_FD; fd++)
        broken += opened.inodes[fd] > 1 && shutdown(fd, SHUT_WR) == 0;
    assert_int_equal(broken, 1);
}

TEST(a_write_to_a_broken_connection_raises_no_sigpipe_and_the_call_is_sent_again) {
    signal(SIGPIPE, SIG_DFL);
    open_and_call();
    break_connection();
    assert_ok(test_library_call(client));
}

typedef struct {
    void (*handlers[SIGSYS + 1])(int);
    bool blocked[SIGSYS + 1];
    struct rlimit descriptors, core;
} process_settings;

static void read_settings(process_settings *out) {
    sigset_t mask;
    memset(out, 0, sizeof *out);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        out->handlers[number] = action.sa_handler;
        out->blocked[number] = sigismember(&mask, number);
    }
    getrlimit(RLIMIT_NOFILE, &out->descriptors);
    getrlimit(RLIMIT_CORE, &out->core);
}

TEST(it_changes_no_setting_of_the_process_and_prints_nothing) {
    int output = memfd_create("output", 0), saved[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    fflush(NULL);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    process_settings at_start;
    read_settings(&at_start);

    open_and_call();
    break_connection();
    km_status resent = test_library_call(client);
    km_status refused = km_key_rotate(client, "no such key");
    km_client_free(&client);

    fflush(NULL);
    dup2(saved[0], STDOUT_FILENO);
    dup2(saved[1], STDERR_FILENO);
    assert_ok(resent);
    assert_int_not_equal(refused.code, KM_OK);
    assert_int_equal(lseek(output, 0, SEEK_END), 0);
    process_settings now;
    read_settings(&now);
    assert_memory_equal(&now, &at_start, sizeof now);
}

TEST(a_call_leaves_the_hosts_openssl_errors_alone) {
    open_and_call();
    ERR_raise(ERR_LIB_USER, 7);
    assert_ok(test_library_call(client));
    assert_int_equal(ERR_GET_REASON(ERR_get_error()), 7);
    assert_int_equal(ERR_get_error(), 0);
}

static void *call_while_cancelled(void *status) {
    pthread_cancel(pthread_self());
    *(km_status *)status = test_library_call(client);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return NULL;
}

TEST(a_thread_is_not_cancelled_inside_a_call) {
    open_and_call();
    km_status status = km_fail(KM_CANCELLED, "the call did not return");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, call_while_cancelled, &status), 0);
    pthread_join(thread, NULL);
    assert_ok(status);
    assert_ok(test_library_call(client));
}

static int free_client(void **state) {
    (void)state;
    km_client_free(&client);
    return 0;
}

#define HOST_TEST(name) cmocka_unit_test_teardown(name, free_client)

int main(void) {
    const struct CMUnitTest tests[] = {
        // This comes first, so that it also sees what the library does only once in a process.
        HOST_TEST(it_changes_no_setting_of_the_process_and_prints_nothing),
        HOST_TEST(lone_blocking_calls_wake_no_other_thread),
        HOST_TEST(an_idle_client_wakes_no_thread_and_a_freed_one_leaves_nothing),
        HOST_TEST(its_threads_block_signals_and_its_descriptors_close_on_exec),
        HOST_TEST(a_write_to_a_broken_connection_raises_no_sigpipe_and_the_call_is_sent_again),
        HOST_TEST(a_call_leaves_the_hosts_openssl_errors_alone),
        HOST_TEST(a_thread_is_not_cancelled_inside_a_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
