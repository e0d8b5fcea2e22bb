// How subchannels follow the resolver's answers, which these tests write themselves.
#include "client/lib/dialling.h"

#include <stdio.h>
#include <sys/epoll.h>

#include "tests/support/loopback.h"

typedef struct {
    int listener;
    char address[64];
    km_call_table calls;
    km_targets targets;
    km_subchannels all;
} fixture;

// The address is in the answer for the name at that index, and in no other.
static void answer(fixture *f, size_t index) {
    for (size_t i = 0; i < f->targets.count; i++) {
        km_link_addresses *addresses = &f->targets.items[i].addresses;
        addresses->count = i == index ? 1 : 0;
        snprintf(addresses->urls[0], sizeof addresses->urls[0], "%s", f->address);
    }
    assert_ok(km_dialling_follow_targets(&f->all));
}

TEST(an_address_that_moves_to_another_name_is_checked_against_that_name) {
    fixture *f = *state;
    answer(f, 0);
    assert_string_equal(f->all.first->connection.server_name, "first.invalid");
    answer(f, 1);
    assert_string_equal(f->all.first->connection.server_name, "second.invalid");
    km_dialling_maintain(&f->all, km_now_us());
    assert_non_null(f->all.first);
    assert_null(f->all.first->next);
}

static void connect_and_leave_every_name(fixture *f, int64_t lookup_due_us) {
    answer(f, 0);
    f->all.first->connection.input.greeted = true;
    f->targets.lookup_due_us = lookup_due_us;
    answer(f, f->targets.count);
}

TEST(a_connection_outlasts_its_address_for_long_enough_to_drain) {
    fixture *f = *state;
    int64_t now = km_now_us();
    connect_and_leave_every_name(f, now);
    km_dialling_maintain(&f->all, now + 24 * KM_US_PER_SECOND);
    assert_non_null(f->all.first);
    km_dialling_maintain(&f->all, km_now_us() + 26 * KM_US_PER_SECOND);
    assert_null(f->all.first);
}

TEST(a_connection_whose_address_went_while_the_client_was_idle_is_closed_at_once) {
    fixture *f = *state;
    int64_t now = km_now_us();
    connect_and_leave_every_name(f, now - 60 * KM_US_PER_SECOND);
    km_dialling_maintain(&f->all, now);
    assert_null(f->all.first);
}

static int set_up(void **state) {
    fixture *f = *state = KM_NEW(fixture);
    uint16_t port = 0;
    f->listener = test_listen(&port);
    snprintf(f->address, sizeof f->address, "tls+tcp://127.0.0.1:%u", port);
    assert_ok(km_targets_parse(&f->targets, "tls+tcp://first.invalid:1, tls+tcp://second.invalid:1"));
    f->all = (km_subchannels){
        .calls = &f->calls, .targets = &f->targets, .settings = {.epoll_fd = epoll_create1(EPOLL_CLOEXEC)}};
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    km_dialling_remove_all(&f->all);
    km_targets_free(&f->targets);
    close(f->all.settings.epoll_fd);
    close(f->listener);
    free(f);
    return 0;
}

#define DIALLING_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        DIALLING_TEST(an_address_that_moves_to_another_name_is_checked_against_that_name),
        DIALLING_TEST(a_connection_outlasts_its_address_for_long_enough_to_drain),
        DIALLING_TEST(a_connection_whose_address_went_while_the_client_was_idle_is_closed_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
