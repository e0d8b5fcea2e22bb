// The bounds on audit records of workers' joins. A period lasts ten minutes, so the test fires the timer itself, and it
// takes the place of the database's writer.
#include "coordinator/audit/worker_joins.h"

#include <stdio.h>

#include "tests/support/unit.h"

enum { MAX_JOINS = 4096, MAX_REFUSALS = 64 };

// Both last as long as the process, as they do in a coordinator.
static km_loop loop;
static km_worker_joins *joins;

static size_t record_count;
static char last_record[512];

void km_denials_add_record(km_denials *denials, const Pb__AuditRecord *record) {
    (void)denials;
    record_count++;
    snprintf(last_record, sizeof last_record, "%s %s %s", record->operation, record->outcome, record->detail);
}

static int find_timer(const struct event_base *base, const struct event *event, void *found) {
    (void)base;
    if (event_get_fd(event) < 0)
        *(const struct event **)found = event;
    return 0;
}

static void end_period(void) {
    struct event *timer = NULL;
    event_base_foreach_event(loop.base, find_timer, &timer);
    assert_non_null(timer);
    event_active(timer, EV_TIMEOUT, 0);
    event_base_loop(loop.base, EVLOOP_NONBLOCK);
}

static void begin_period(void) {
    if (!joins) {
        assert_ok(km_loop_open(&loop));
        joins = km_worker_joins_open(&loop, NULL);
    }
    end_period();
    record_count = 0;
}

static void add(int host, int port, km_code code) {
    km_peer peer = {0};
    snprintf(peer.address, sizeof peer.address, "192.0.2.%d:%d", host, port);
    km_worker_joins_add(joins, &peer, NULL, &(km_status){.code = code, .message = "no"});
}

TEST(joins_beyond_the_limit_are_counted_in_one_record) {
    begin_period();
    for (int i = 0; i < MAX_JOINS + 3; i++)
        add(1, i, KM_OK);
    assert_int_equal(record_count, MAX_JOINS);

    end_period();
    assert_string_equal(last_record,
                        "worker.overflow ok 3 more joins and 0 more refusals were counted but not recorded");
    end_period();
    assert_int_equal(record_count, MAX_JOINS + 1);
    add(1, 1, KM_OK);
    assert_int_equal(record_count, MAX_JOINS + 2);
}

TEST(a_refusal_is_recorded_once_in_a_period_whatever_its_port) {
    begin_period();
    add(1, 1000, KM_DENIED);
    add(1, 1001, KM_DENIED);
    assert_int_equal(record_count, 1);
    for (int host = 2; host <= MAX_REFUSALS + 1; host++)
        add(host, 1000, KM_DENIED);
    assert_int_equal(record_count, MAX_REFUSALS);

    end_period();
    assert_string_equal(last_record,
                        "worker.overflow denied 0 more joins and 2 more refusals were counted but not recorded");
    add(1, 1002, KM_DENIED);
    assert_string_equal(last_record, "worker.join denied certificate=none address=192.0.2.1:1002: no");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(joins_beyond_the_limit_are_counted_in_one_record),
        cmocka_unit_test(a_refusal_is_recorded_once_in_a_period_whatever_its_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
