// libkeymill through its public header, against mock coordinators.
#include <keymill.h>

#include <pthread.h>
#include <stdio.h>

#include "client/lib/channel_state.h"
#include "client/lib/client.h"
#include "common/protocol/frame.h"
#include "common/system/file.h"
#include "tests/support/loopback.h"
#include "tests/support/mock_coordinator.h"

typedef struct {
    mock_coordinator mocks[2];
    km_client *client;
    atomic_int to_submit, answered, failed, last_code;
} fixture;

static const km_request fast = {.op = KM_OP_ENCRYPT, .key = "fast", .input = {(const uint8_t *)"hello", 5}};
static const km_request slow = {.op = KM_OP_ENCRYPT, .key = "slow"};

static void open_with(fixture *f, size_t mock_count, km_client_config config) {
    char address[160];
    for (size_t i = 0; i < mock_count; i++)
        mock_coordinator_start(&f->mocks[i]);
    snprintf(address, sizeof address, "%s, %s", f->mocks[0].url, f->mocks[1].url);
    config.size = sizeof config;
    config.address = address;
    assert_ok(km_client_open_with(&config, &f->client));
    for (size_t i = 0; i < mock_count; i++)
        WAIT_FOR(f->mocks[i].peers == 1);
}

static KM_RESULT call(fixture *f) {
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(km_run(f->client, &fast, 1, &reply));
    return km_span_equal(km_secret_span(&reply.output), fast.input) ? KM_SUCCESS : km_fail(KM_DATA_LOSS, "wrong");
}

// Leaves the client with a working connection to each mock.
static void open_client(fixture *f, size_t mock_count) {
    open_with(f, mock_count, (km_client_config){.token = "t"});
    for (size_t i = 0; i < mock_count; i++)
        WAIT_FOR(call(f).code == KM_OK && f->mocks[i].calls > 0);
    for (size_t i = 0; i < mock_count; i++)
        f->mocks[i].calls = f->mocks[i].frames_with_calls = 0;
}

static void count_and_go_on(void *context, const km_reply *reply) {
    fixture *f = context;
    f->last_code = reply->status.code;
    f->failed += reply->status.code != KM_OK;
    if (f->to_submit-- > 0 && km_submit(f->client, &fast, count_and_go_on, f).code != KM_OK)
        f->failed++;
    f->answered++;
}

static void submit(fixture *f, const km_request *request, int count) {
    for (int i = 0; i < count; i++)
        assert_ok(km_submit(f->client, request, count_and_go_on, f));
}

static void refuse(mock_coordinator *mock, km_code code, int count) {
    mock->refusal = code;
    mock->refusals = count;
}

// What a callback submits leaves together, so the loop starts whole however the threads are scheduled.
static void start_loop(void *context, const km_reply *reply) {
    fixture *f = context;
    f->failed += reply->status.code != KM_OK;
    for (int i = 0; i < 512; i++)
        f->failed += km_submit(f->client, &fast, count_and_go_on, f).code != KM_OK;
}

TEST(a_closed_loop_keeps_its_frames_large_and_uses_every_coordinator) {
    fixture *f = *state;
    open_client(f, 2);
    f->to_submit = 50000;
    assert_ok(km_submit(f->client, &fast, start_loop, f));
    WAIT_FOR(f->answered == 50512);
    assert_int_equal(f->failed, 0);
    for (size_t i = 0; i < 2; i++) {
        assert_true(f->mocks[i].calls > 5000);
        // If each call left as soon as it was submitted, it would be 1 or 2.
        assert_true(f->mocks[i].calls / f->mocks[i].frames_with_calls >= 32);
    }
}

TEST(slow_calls_hold_back_no_fast_one_and_closing_cancels_them) {
    fixture *f = *state;
    open_client(f, 1);
    submit(f, &slow, 10);
    assert_ok(call(f));
    assert_int_equal(f->answered, 0);
    km_client_free(&f->client);
    assert_int_equal(f->failed, 10);
    assert_int_equal(f->last_code, KM_CANCELLED);
}

static void *call_many_times(void *context) {
    fixture *f = context;
    for (uint64_t i = 0; i < 300; i++) {
        uint64_t own[] = {(uint64_t)pthread_self(), i};
        KM_AUTO(km_secret) echo = {0};
        f->failed += km_encrypt(f->client, "fast", KM_SPAN(own), (km_span){0}, &echo).code != KM_OK ||
                     !km_span_equal(km_secret_span(&echo), KM_SPAN(own));
    }
    return NULL;
}

TEST(threads_that_share_a_client_each_get_their_own_reply) {
    fixture *f = *state;
    open_client(f, 2);
    pthread_t threads[8];
    for (size_t i = 0; i < KM_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_many_times, f), 0);
    for (size_t i = 0; i < KM_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(f->failed, 0);
}

TEST(a_run_larger_than_any_frame_is_split_and_a_bad_request_fails_alone) {
    fixture *f = *state;
    open_client(f, 1);
    KM_AUTO(km_secret) large = km_secret_new(KM_MIB(6));
    km_request requests[7];
    km_reply replies[KM_COUNT(requests)];
    for (size_t i = 0; i < KM_COUNT(requests); i++)
        requests[i] = (km_request){.op = KM_OP_ENCRYPT, .key = "fast", .input = {large.data, KM_MAX_INPUT_BYTES}};
    requests[3].input.len = large.len;
    assert_fails(km_run(f->client, requests, KM_COUNT(requests), replies), KM_INVALID, "too large");
    for (size_t i = 0; i < KM_COUNT(requests); i++) {
        assert_int_equal(replies[i].output.len, i == 3 ? 0 : KM_MAX_INPUT_BYTES);
        km_reply_free(&replies[i]);
    }
}

static bool send_empty_replies(mock_coordinator *mock, int count) {
    for (int i = 0; i < count; i++)
        km_listener_send(mock->listener, mock->last_peer, NULL, 0);
    return true;
}

TEST(replies_are_acknowledged_when_there_is_nothing_to_ask) {
    fixture *f = *state;
    open_client(f, 1);
    submit(f, &slow, 1);
    // A ping acknowledges too, so a round can pass without such a frame.
    WAIT_FOR(send_empty_replies(&f->mocks[0], KM_REPLY_ACK_FRAMES) && f->mocks[0].acknowledgements > 0);
    assert_true(f->mocks[0].replies_seen >= KM_REPLY_ACK_FRAMES);
}

TEST(a_change_leaves_a_frozen_coordinator_with_the_same_idempotency_id) {
    fixture *f = *state;
    open_client(f, 2);
    f->mocks[0].frozen = true;
    WAIT_FOR(km_key_rotate(f->client, "key").code != KM_OK || f->mocks[0].calls > 0);
    assert_int_not_equal(f->mocks[0].idempotency_id, 0);
    assert_int_equal(f->mocks[0].idempotency_id, f->mocks[1].idempotency_id);
    assert_true(f->mocks[0].pings > 0);
    for (int i = 0; i < 10; i++)
        assert_ok(call(f));
    assert_int_equal(f->mocks[0].calls, 1);
}

TEST(calls_outlast_the_restart_of_their_only_coordinator) {
    fixture *f = *state;
    open_client(f, 1);
    f->mocks[0].frozen = true;
    submit(f, &fast, 20);
    WAIT_FOR(f->mocks[0].calls > 0);
    mock_coordinator_stop(&f->mocks[0]);
    f->mocks[0].frozen = false;
    mock_coordinator_start(&f->mocks[0]);
    WAIT_FOR(f->answered == 20);
    assert_int_equal(f->failed, 0);
}

TEST(a_draining_coordinator_gets_no_new_calls) {
    fixture *f = *state;
    open_client(f, 2);
    f->mocks[0].draining = true;
    for (int i = 0; i < 20; i++)
        assert_ok(call(f));
    assert_int_equal(f->mocks[0].calls, 1);
}

TEST(unavailable_is_retried_but_busy_and_denied_are_not) {
    fixture *f = *state;
    open_client(f, 1);
    refuse(&f->mocks[0], KM_UNAVAILABLE, 3);
    assert_ok(call(f));
    refuse(&f->mocks[0], KM_BUSY, 1);
    assert_fails(call(f), KM_BUSY, "refused by the mock");
    refuse(&f->mocks[0], KM_DENIED, 1);
    assert_fails(call(f), KM_DENIED, "refused by the mock");
    assert_int_equal(f->mocks[0].calls, 6);
}

TEST(a_lasting_refusal_and_a_missing_coordinator_are_named_before_the_deadline) {
    fixture *f = *state;
    open_client(f, 1);
    refuse(&f->mocks[0], KM_UNAVAILABLE, 1000);
    assert_fails(call(f), KM_UNAVAILABLE, "refused by the mock");
    assert_in_range(f->mocks[0].calls, 2, 30);
    mock_coordinator_stop(&f->mocks[0]);
    assert_fails(call(f), KM_UNAVAILABLE, "no coordinator is reachable: cannot connect to tcp://127.0.0.1");
}

TEST(a_full_port_is_named_and_is_not_dialled_in_a_hot_loop) {
    fixture *f = *state;
    f->mocks[0].full = true;
    mock_coordinator_start(&f->mocks[0]);
    assert_ok(km_client_open(f->mocks[0].url, "t", &f->client));
    int64_t began_us = km_now_us();
    assert_fails(call(f), KM_UNAVAILABLE, "the coordinator's client port is full");
    // The pauses are 50, 100 and 200 ms, and then 400 ms each.
    assert_in_range(f->mocks[0].connections, 1, 5 + (km_now_us() - began_us) / (400 * KM_US_PER_MS));
    f->mocks[0].full = false;
    assert_ok(call(f));
}

TEST(a_full_port_fails_no_call_while_another_coordinator_serves) {
    fixture *f = *state;
    open_client(f, 2);
    f->mocks[0].full = true;
    while (f->mocks[0].calls == 0)
        assert_ok(call(f));
    for (int i = 0; i < 20; i++)
        assert_ok(call(f));
}

TEST(an_idle_client_dials_again_only_for_its_next_call) {
    fixture *f = *state;
    open_client(f, 1);
    mock_coordinator_stop(&f->mocks[0]);
    mock_coordinator_start(&f->mocks[0]);
    usleep(200 * KM_US_PER_MS);
    assert_int_equal(f->mocks[0].connections, 1);
    assert_ok(call(f));
    assert_int_equal(f->mocks[0].connections, 2);
}

static void expect_the_librarys_thread(void *context, const km_reply *reply) {
    fixture *f = context;
    char name[16] = "";
    pthread_getname_np(pthread_self(), name, sizeof name);
    f->failed += strcmp(name, "km-client") != 0 || !km_span_equal(km_secret_span(&reply->output), fast.input);
    f->answered++;
}

TEST(a_callback_runs_on_the_librarys_thread_even_if_a_caller_read_its_reply) {
    fixture *f = *state;
    open_client(f, 1);
    for (int i = 0; i < 300; i++) {
        assert_ok(km_submit(f->client, &fast, expect_the_librarys_thread, f));
        assert_ok(call(f));
    }
    WAIT_FOR(f->answered == 300);
    assert_int_equal(f->failed, 0);
}

TEST(a_call_ends_at_its_deadline) {
    fixture *f = *state;
    open_with(f, 1, (km_client_config){.token = "t", .timeout_ms = 100});
    KM_AUTO(km_reply) reply = {0};
    assert_fails(km_run(f->client, &slow, 1, &reply), KM_DEADLINE, "100 ms");
}

// As if a caller had begun to poll, and a signal handler that never returns had then interrupted it.
static bool take_the_pollers_turn(km_channel *channel) {
    pthread_mutex_lock(&channel->lock.mutex);
    bool was_free = !channel->has_poller;
    channel->has_poller = true;
    pthread_mutex_unlock(&channel->lock.mutex);
    return was_free;
}

TEST(a_call_ends_at_its_deadline_even_if_the_thread_that_polls_is_held_up) {
    fixture *f = *state;
    open_with(f, 1, (km_client_config){.token = "t", .timeout_ms = 100});
    WAIT_FOR(take_the_pollers_turn(f->client->channel));
    assert_fails(call(f), KM_DEADLINE, "100 ms");
}

TEST(calls_in_flight_have_a_limit) {
    fixture *f = *state;
    open_client(f, 1);
    submit(f, &slow, 65536);
    assert_fails(km_submit(f->client, &fast, count_and_go_on, f), KM_BUSY, "65536 calls");
}

static void try_to_block(void *context, const km_reply *reply) {
    (void)reply;
    fixture *f = context;
    f->last_code = call(f).code;
}

TEST(a_blocking_call_in_a_callback_is_refused) {
    fixture *f = *state;
    open_client(f, 1);
    assert_ok(km_submit(f->client, &fast, try_to_block, f));
    WAIT_FOR(f->last_code == KM_PRECONDITION);
}

TEST(a_broken_reply_fails_its_calls_and_the_client_goes_on) {
    fixture *f = *state;
    open_client(f, 1);
    submit(f, &slow, 1);
    km_listener_send(f->mocks[0].listener, f->mocks[0].last_peer, (km_span[]){km_span_of("\x0A\x7F")}, 1);
    WAIT_FOR(f->failed == 1);
    assert_ok(call(f));
}

TEST(a_refused_token_is_read_again_from_its_file) {
    fixture *f = *state;
    char path[] = "/tmp/token-XXXXXX";
    close(mkstemp(path));
    assert_ok(km_file_write(path, km_span_of("\xEF\xBB\xBFone\r\n"), 0600, true));
    f->mocks[0].token = "one";
    open_with(f, 1, (km_client_config){.token_file = path});
    assert_ok(call(f));
    f->mocks[0].token = "two";
    assert_fails(call(f), KM_UNAUTHENTICATED, "refused by the mock");
    assert_ok(km_file_write(path, km_span_of("two"), 0600, true));
    assert_ok(call(f));
    unlink(path);
}

TEST(a_role_logs_in_once_for_many_calls_and_again_when_refused_or_due) {
    fixture *f = *state;
    f->mocks[0].token = "one";
    open_with(f, 1, (km_client_config){.role = "billing"});
    refuse(&f->mocks[0], KM_DENIED, 1);
    assert_fails(call(f), KM_DENIED, "refused by the mock");
    submit(f, &fast, 100);
    WAIT_FOR(f->answered == 100);
    assert_int_equal(f->failed, 0);
    assert_int_equal(f->mocks[0].logins, 1);
    f->mocks[0].token_ttl_seconds = 1;
    f->mocks[0].token = "two";
    assert_ok(call(f));
    WAIT_FOR(f->mocks[0].logins >= 3);
}

TEST(a_token_is_renewed_without_any_call) {
    fixture *f = *state;
    f->mocks[0].token_ttl_seconds = 1;
    open_with(f, 1, (km_client_config){.token = "t", .renew_token = true});
    WAIT_FOR(f->mocks[0].renewals >= 2);
}

TEST(a_bad_config_is_refused_with_the_reason) {
    km_client *client = NULL;
    assert_fails(km_client_open(" , ", "t", &client), KM_INVALID, "KEYMILL_ADDR");
    assert_fails(km_client_open("localhost:7000", "t", &client), KM_INVALID, "is not an address");
    assert_fails(km_client_open_with(&(km_client_config){0}, &client), KM_INVALID, "KM_CLIENT_CONFIG_INIT");
    km_client_config config = {.size = sizeof config, "tls+tcp://127.0.0.1:1", "t", .ca_file = "/no/such/file"};
    assert_fails(km_client_open_with(&config, &client), KM_NOT_FOUND, "/no/such/file");
    assert_null(client);
}

TEST(the_config_of_release_1_0_0_is_read_only_up_to_its_size) {
    KM_AUTO_PTR(km_client) client = NULL;
    // If the field past that size were read, the AppRole would lack its secret id.
    km_client_config config = {
        .size = offsetof(km_client_config, role_id), .address = "ipc:///no/such/socket", .role = "r", .role_id = "i"};
    assert_ok(km_client_open_with(&config, &client));
    km_client_free(&client);
    config.size = sizeof config;
    assert_fails(km_client_open_with(&config, &client), KM_INVALID, "secret id");
}

static int set_up(void **state) {
    *state = KM_NEW(fixture);
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    km_client_free(&f->client);
    mock_coordinator_stop(&f->mocks[0]);
    mock_coordinator_stop(&f->mocks[1]);
    free(f);
    return 0;
}

static void count_on_absent_threads(km_channel *channel) {
    pthread_mutex_lock(&channel->lock.mutex);
    channel->calls.waiters.resuming = 3;
    pthread_mutex_unlock(&channel->lock.mutex);
}

TEST(threads_that_never_resume_hold_up_no_other_call) {
    fixture *f = *state;
    open_client(f, 1);
    count_on_absent_threads(f->client->channel);
    submit(f, &fast, 1);
    WAIT_FOR(f->answered == 1);
    assert_int_equal(f->failed, 0);
    count_on_absent_threads(f->client->channel);
    assert_ok(call(f));
}

#define CLIENT_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(a_closed_loop_keeps_its_frames_large_and_uses_every_coordinator),
        CLIENT_TEST(slow_calls_hold_back_no_fast_one_and_closing_cancels_them),
        CLIENT_TEST(threads_that_share_a_client_each_get_their_own_reply),
        CLIENT_TEST(a_run_larger_than_any_frame_is_split_and_a_bad_request_fails_alone),
        CLIENT_TEST(replies_are_acknowledged_when_there_is_nothing_to_ask),
        CLIENT_TEST(a_change_leaves_a_frozen_coordinator_with_the_same_idempotency_id),
        CLIENT_TEST(calls_outlast_the_restart_of_their_only_coordinator),
        CLIENT_TEST(a_draining_coordinator_gets_no_new_calls),
        CLIENT_TEST(unavailable_is_retried_but_busy_and_denied_are_not),
        CLIENT_TEST(a_lasting_refusal_and_a_missing_coordinator_are_named_before_the_deadline),
        CLIENT_TEST(a_full_port_is_named_and_is_not_dialled_in_a_hot_loop),
        CLIENT_TEST(a_full_port_fails_no_call_while_another_coordinator_serves),
        CLIENT_TEST(an_idle_client_dials_again_only_for_its_next_call),
        CLIENT_TEST(a_callback_runs_on_the_librarys_thread_even_if_a_caller_read_its_reply),
        CLIENT_TEST(a_call_ends_at_its_deadline),
        CLIENT_TEST(a_call_ends_at_its_deadline_even_if_the_thread_that_polls_is_held_up),
        CLIENT_TEST(threads_that_never_resume_hold_up_no_other_call),
        CLIENT_TEST(calls_in_flight_have_a_limit),
        CLIENT_TEST(a_blocking_call_in_a_callback_is_refused),
        CLIENT_TEST(a_broken_reply_fails_its_calls_and_the_client_goes_on),
        CLIENT_TEST(a_refused_token_is_read_again_from_its_file),
        CLIENT_TEST(a_role_logs_in_once_for_many_calls_and_again_when_refused_or_due),
        CLIENT_TEST(a_token_is_renewed_without_any_call),
        CLIENT_TEST(a_bad_config_is_refused_with_the_reason),
        CLIENT_TEST(the_config_of_release_1_0_0_is_read_only_up_to_its_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
