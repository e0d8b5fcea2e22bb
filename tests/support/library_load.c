#include "tests/support/library_load.h"

#include "common/base/memory.h"
#include "tests/support/loopback.h"

enum { RANDOM_BYTES = 24, ASYNCHRONOUS_CALLS = 8 };
static const km_request request = {.op = KM_OP_RANDOM, .size_bytes = RANDOM_BYTES};

static KM_RESULT check(const km_reply *reply) {
    KM_TRY(reply->status);
    return reply->output.len == RANDOM_BYTES ? KM_SUCCESS : km_fail(KM_DATA_LOSS, "the answer has the wrong size");
}

km_status test_library_call(km_client *client) {
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(km_run(client, &request, 1, &reply));
    return check(&reply);
}

static void *call_until_stopped(void *context) {
    test_library_load *load = context;
    while (!load->stopping) {
        km_reply reply;
        load->failures += km_run(load->client, &request, 1, &reply).code != KM_OK || check(&reply).code != KM_OK;
        load->blocking_answers++;
        pthread_mutex_lock(&load->allocator);
        km_reply_free(&reply);
        pthread_mutex_unlock(&load->allocator);
    }
    return NULL;
}

static void submit_again(void *context, const km_reply *reply) {
    test_library_load *load = context;
    load->failures += check(reply).code != KM_OK;
    load->callbacks++;
    if (load->stopping || km_submit(load->client, &request, submit_again, load).code != KM_OK)
        load->asynchronous_calls--;
}

void test_library_load_start(test_library_load *load) {
    pthread_mutex_init(&load->allocator, NULL);
    load->asynchronous_calls = ASYNCHRONOUS_CALLS;
    for (int i = 0; i < ASYNCHRONOUS_CALLS; i++)
        assert_ok(km_submit(load->client, &request, submit_again, load));
    for (size_t i = 0; i < KM_COUNT(load->callers); i++) {
        assert_int_equal(pthread_create(&load->callers[i], NULL, call_until_stopped, load), 0);
        assert_int_equal(pthread_setname_np(load->callers[i], "caller"), 0);
    }
    WAIT_FOR(load->blocking_answers >= 100 && load->callbacks >= 100);
}

void test_library_load_stop(test_library_load *load) {
    load->stopping = true;
    for (size_t i = 0; i < KM_COUNT(load->callers); i++)
        pthread_join(load->callers[i], NULL);
    WAIT_FOR(load->asynchronous_calls == 0);
}
