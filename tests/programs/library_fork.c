// library_fork KEY: CMocka tests of libkeymill across fork, against the cluster that the environment names. The client
// must log in to a role. KEY is a new key that it may rotate.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "client/lib/channel_state.h"
#include "client/lib/client.h"
#include "common/base/memory.h"
#include "tests/support/forked_child.h"
#include "tests/support/library_load.h"
#include "tests/support/loopback.h"
#include "tests/support/own_process.h"

static const char *key;
static km_client *client;
static test_descriptors before_client;
static test_library_load load;

typedef KM_RESULT child_work(void);

// The child makes no CMocka assertion, since a failed one would go on to the next test there.
static pid_t start_child(child_work *work) {
    pid_t child = fork();
    if (child != 0)
        return child;
    test_prepare_child();
    km_status status = work();
    if (status.code != KM_OK)
        dprintf(STDERR_FILENO, "in the child: %s\n", status.message);
    _exit(status.code != KM_OK);
}

static void expect_success(pid_t child) {
    int status = -1;
    assert_true(child > 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static KM_RESULT call_and_free(void) {
    KM_TRY(test_library_call(client));
    km_client_free(&client);
    return KM_SUCCESS;
}

static KM_RESULT free_unused(void) {
    km_client_free(&client);
    return KM_SUCCESS;
}

static KM_RESULT use_new_client(void) {
    KM_AUTO_PTR(km_client) own = NULL;
    KM_TRY(km_client_open(NULL, NULL, &own));
    return test_library_call(own);
}

static KM_RESULT holds_no_descriptor(void) {
    test_descriptors inherited = test_descriptors_since(&before_client);
    return test_descriptors_count(&inherited) == 0 ? KM_SUCCESS : km_fail(KM_EXISTS, "the parent's are still open");
}

TEST(a_child_uses_and_frees_clients_and_the_parent_keeps_its_connection_and_token) {
    KM_AUTO(km_secret) token_before = {0}, token_after = {0};
    assert_ok(km_invoke_json(client, "DescribeSelf", NULL, &token_before));
    test_descriptors open_before = test_descriptors_since(&before_client);

    expect_success(start_child(holds_no_descriptor));
    expect_success(start_child(call_and_free));
    expect_success(start_child(free_unused));
    expect_success(start_child(use_new_client));

    assert_ok(km_invoke_json(client, "DescribeSelf", NULL, &token_after));
    assert_span_equal(km_secret_span(&token_before), km_secret_span(&token_after));
    test_descriptors open_after = test_descriptors_since(&before_client);
    // A look-up opens descriptors for a moment, so only the connection's is compared.
    size_t same_sockets = 0;
    for (int fd = 0; fd < TEST_MAX_FD; fd++)
        same_sockets += open_before.inodes[fd] > 1 && open_before.inodes[fd] == open_after.inodes[fd];
    assert_int_equal(same_sockets, 1);
}

// A fork can catch a caller that has been woken to poll and has yet to run. The child may unmap that thread's stack.
static KM_RESULT make_bad_request_after_losing_a_waiter(void) {
    client->channel->has_poller = false;
    client->channel->calls.waiters.sleepers =
        mmap(NULL, sizeof(km_waiter), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    KM_AUTO(km_reply) reply = {0};
    if (km_run(client, &(km_request){0}, 1, &reply).code != KM_INVALID)
        return km_fail(KM_INTERNAL, "a request without an op was not refused");
    return call_and_free();
}

TEST(a_child_whose_first_request_is_refused_leaves_the_parents_waiters_alone) {
    expect_success(start_child(make_bad_request_after_losing_a_waiter));
}

static KM_RESULT rotate(void) {
    return km_key_rotate(client, key);
}

TEST(the_same_change_in_parent_and_children_is_made_each_time) {
    expect_success(start_child(rotate));
    expect_success(start_child(rotate));
    assert_ok(rotate());
    KM_AUTO(km_reply) reply = {0};
    assert_ok(km_run(client, &(km_request){.op = KM_OP_ENCRYPT, .key = key}, 1, &reply));
    assert_int_equal(reply.key_version, 4);
}

// As a daemon does, and as a server's workers do after it.
static KM_RESULT fork_again_before_and_after_a_call(void) {
    for (int round = 0; round < 2; round++) {
        int status = -1;
        if (waitpid(start_child(call_and_free), &status, 0) < 0 || status != 0)
            return km_fail(KM_INTERNAL, "the grandchild ended with %d", status);
        KM_TRY(test_library_call(client));
        WAIT_FOR(test_threads_named("km-").all_asleep);
    }
    return KM_SUCCESS;
}

TEST(a_grandchild_uses_the_client_too) {
    expect_success(start_child(fork_again_before_and_after_a_call));
}

static KM_RESULT call_without_the_parents_callbacks(void) {
    unsigned callbacks = load.callbacks;
    KM_TRY(use_new_client());
    KM_TRY(call_and_free());
    return load.callbacks == callbacks ? KM_SUCCESS : km_fail(KM_INTERNAL, "a callback of the parent ran");
}

static void *open_clients_until_stopped(void *unused) {
    (void)unused;
    // A sanitizer's own locks do not survive a fork while a thread starts or allocates, which opening a client does.
#ifndef KM_SANITIZED
    while (!load.stopping)
        load.failures += use_new_client().code != KM_OK;
#endif
    return NULL;
}

TEST(a_fork_in_the_middle_of_other_threads_calls_harms_neither_process) {
    load.client = client;
    pthread_t opener;
    assert_int_equal(pthread_create(&opener, NULL, open_clients_until_stopped, NULL), 0);
    test_library_load_start(&load);
    for (int i = 0; i < 20; i++) {
        pthread_mutex_lock(&load.allocator);
        pid_t child = start_child(call_without_the_parents_callbacks);
        pthread_mutex_unlock(&load.allocator);
        expect_success(child);
    }
    test_library_load_stop(&load);
    pthread_join(opener, NULL);
    assert_int_equal(load.failures, 0);
}

static void fork_in_callback(void *context, const km_reply *reply) {
    (void)reply;
    *(_Atomic pid_t *)context = start_child(call_and_free);
}

TEST(the_child_of_a_callback_may_make_blocking_calls) {
    static _Atomic pid_t child;
    assert_ok(km_submit(client, &(km_request){.op = KM_OP_HASH}, fork_in_callback, (void *)&child));
    for (int waited_ms = 0; !child && waited_ms < 60000; waited_ms++)
        usleep(1000);
    expect_success(child);
}

static int open_client(void **state) {
    (void)state;
    before_client = test_descriptors_since(NULL);
    assert_ok(km_client_open(NULL, NULL, &client));
    assert_ok(test_library_call(client));
    WAIT_FOR(test_threads_named("km-").all_asleep);
    return 0;
}

static int free_client(void **state) {
    (void)state;
    km_client_free(&client);
    return 0;
}

#define FORK_TEST(name) cmocka_unit_test_setup_teardown(name, open_client, free_client)

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    key = argv[1];
    const struct CMUnitTest tests[] = {
        FORK_TEST(a_child_uses_and_frees_clients_and_the_parent_keeps_its_connection_and_token),
        FORK_TEST(a_child_whose_first_request_is_refused_leaves_the_parents_waiters_alone),
        FORK_TEST(the_same_change_in_parent_and_children_is_made_each_time),
        FORK_TEST(a_grandchild_uses_the_client_too),
        FORK_TEST(a_fork_in_the_middle_of_other_threads_calls_harms_neither_process),
        FORK_TEST(the_child_of_a_callback_may_make_blocking_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
