#include "coordinator/control/cluster/status_merge.h"

#include "tests/support/unit.h"

static Pb__GetClusterStatusResponse *view_of(km_arena *arena, const char *coordinator, const char *worker_id,
                                             uint64_t count) {
    Pb__GetClusterStatusResponse *view = km_pb_new(arena, &pb__get_cluster_status_response__descriptor);
    view->coordinators = KM_ARENA_NEW(arena, Pb__CoordinatorStatus *, 1);
    view->coordinators[view->n_coordinators++] = km_pb_new(arena, &pb__coordinator_status__descriptor);
    view->coordinators[0]->id = coordinator;
    view->workers = KM_ARENA_NEW(arena, Pb__WorkerStatus *, 1);
    Pb__WorkerStatus *worker = view->workers[view->n_workers++] = km_pb_new(arena, &pb__worker_status__descriptor);
    worker->id = worker_id;
    worker->calls = worker->cpu_us = count;
    worker->coordinators = 1;
    km_status_warn(view, "the same everywhere", arena);
    return view;
}

TEST(a_shared_worker_is_listed_once_with_its_calls_summed) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusResponse *status = view_of(&arena, "here", "shared", 10);
    Pb__GetClusterStatusResponse *views[] = {view_of(&arena, "a", "shared", 20), view_of(&arena, "b", "far", 5)};
    km_status_merge(status, views, KM_COUNT(views), &arena);
    assert_int_equal(status->n_coordinators, 3);
    assert_string_equal(status->coordinators[0]->id, "here");
    assert_int_equal(status->n_workers, 2);
    assert_int_equal(status->workers[0]->calls, 30);
    assert_int_equal(status->workers[0]->cpu_us, 20);
    assert_int_equal(status->workers[0]->coordinators, 2);
    assert_int_equal(status->n_warnings, 1);
}

TEST(our_own_older_view_and_an_empty_one_are_left_out) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GetClusterStatusResponse *status = view_of(&arena, "here", "alive", 1);
    Pb__GetClusterStatusResponse *views[] = {view_of(&arena, "here", "dead", 1),
                                             km_pb_new(&arena, &pb__get_cluster_status_response__descriptor)};
    km_status_merge(status, views, KM_COUNT(views), &arena);
    assert_int_equal(status->n_coordinators, 1);
    assert_int_equal(status->n_workers, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shared_worker_is_listed_once_with_its_calls_summed),
        cmocka_unit_test(our_own_older_view_and_an_empty_one_are_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
