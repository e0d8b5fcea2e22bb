#include "worker/engine/thread_pool.h"

#include <semaphore.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "tests/support/unit.h"
#include "tests/support/worker_rig.h"

static sem_t signing, may_sign, answered;
static _Atomic uint64_t last_answered_link;

static KM_RESULT sign_when_told(const km_backend_thread *thread, km_unwrapped_key *key,
                                const km_signature_scheme *scheme, km_span input, km_buffer *out) {
    sem_post(&signing);
    sem_wait(&may_sign);
    return km_software_backend.sign(thread, key, scheme, input, out);
}

static void on_answer(void *context, km_frame_origin origin, const km_status *status, km_span reply) {
    (void)context;
    KM_AUTO(km_arena) arena = {0};
    Pb__ToCoordinator *message = NULL;
    rig_must(*status);
    rig_must(km_unpack(&pb__to_coordinator__descriptor, reply, &arena, &message));
    last_answered_link = message->done->outcomes[0]->code == KM_OK ? origin.link : 0;
    sem_post(&answered);
}

static void submit(km_thread_pool *pool, worker_rig *rig, km_method_id method, const char *type) {
    Pb__WrappedVersion *key = rig_new_key(rig, type);
    Pb__Job job = PB__JOB__INIT;
    job.operation = method;
    job.version = 1;
    Pb__Work head = PB__WORK__INIT, rest = PB__WORK__INIT;
    head.asymmetric = method == KM_METHOD_SIGN;
    rest.n_versions = rest.n_jobs = 1;
    rest.versions = &key;
    rest.jobs = (Pb__Job *[]){&job};
    KM_AUTO(km_buffer) work = {0};
    km_pack(&head, &work);
    km_pack(&rest, &work);
    km_thread_pool_submit(pool, rig->keyring, (km_frame_origin){.link = method}, NULL,
                          km_arena_copy(&rig->arena, km_buffer_span(&work)));
}

TEST(once_cheap_frames_come_they_are_answered_while_a_costly_one_runs) {
    km_backend backend = km_software_backend;
    backend.sign = sign_when_told;
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &backend, KM_MIB(1));
    assert_ok(backend.open(&(km_backend_config){0}, &rig.instance.info, &rig.instance.state));
    km_thread_pool_config config = {
        .instance = &rig.instance, .cache_bytes = KM_MIB(1), .key_idle_us = 60 * KM_US_PER_SECOND, .answer = on_answer};
    KM_AUTO_PTR(km_thread_pool) pool = NULL;
    assert_ok(km_thread_pool_start(&config, &pool));

    // Before any cheap frame, a costly one runs at once on this thread.
    sem_post(&may_sign);
    submit(pool, &rig, KM_METHOD_SIGN, "ecdsa-p256");
    assert_int_equal(sem_trywait(&signing), 0);
    assert_int_equal(sem_trywait(&answered), 0);
    submit(pool, &rig, KM_METHOD_ENCRYPT, "aes256-gcm96");
    sem_wait(&answered);

    submit(pool, &rig, KM_METHOD_SIGN, "ecdsa-p256");
    sem_wait(&signing);
    submit(pool, &rig, KM_METHOD_ENCRYPT, "aes256-gcm96");
    sem_wait(&answered);
    uint64_t first = last_answered_link;
    sem_post(&may_sign);
    sem_wait(&answered);
    assert_int_equal(first, KM_METHOD_ENCRYPT);
    assert_int_equal(last_answered_link, KM_METHOD_SIGN);
}

int main(void) {
    sem_init(&signing, 0, 0);
    sem_init(&may_sign, 0, 0);
    sem_init(&answered, 0, 0);
    alarm(120); // If both frames share a thread, the test waits for ever.
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(once_cheap_frames_come_they_are_answered_while_a_costly_one_runs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
