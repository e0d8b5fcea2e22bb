// Frames and operations, including what an honest coordinator would never send.
#include "worker/engine/frame_runner.h"

#include "common/base/clock.h"
#include "common/crypto/key_der.h"
#include "tests/support/unit.h"
#include "tests/support/worker_rig.h"
#include "worker/keyring/cluster_key.h"

#define MESSAGE km_span_of("attack at dawn")

static Pb__WrappedVersion *golden_key(worker_rig *rig, const char *type, bool derived) {
    KM_AUTO(km_material) material = {0};
    km_buffer_append_text(&material.key, "a user key with thirty-two bytes");
    km_buffer_append_text(&material.hmac_key, "an HMAC key of thirty-two bytes.");
    Pb__WrappedVersion *version = rig_describe(rig, type);
    version->derived = derived;
    return rig_wrap(rig, version, &material);
}

// `count` jobs that are all alike.
static KM_RESULT run_many(worker_rig *rig, km_method_id method, Pb__WrappedVersion *version, km_data_request request,
                          size_t count, Pb__Done **out) {
    Pb__Job job = PB__JOB__INIT;
    job.operation = method;
    job.version = 1;
    job.request = km_pb_bytes(rig_request(rig, request));
    Pb__Work work = PB__WORK__INIT;
    work.frame_id = UINT64_MAX;
    work.n_versions = 1;
    work.versions = &version;
    work.jobs = KM_ARENA_NEW(&rig->arena, Pb__Job *, count);
    while (work.n_jobs < count)
        work.jobs[work.n_jobs++] = &job;
    return rig_run(rig, rig_pack(rig, &work), &rig->arena, out);
}

// Made with Python's cryptography package. They must open for as long as envelope format 1 is in use.
TEST(golden_ciphertexts_and_macs_hold) {
    static const struct {
        const char *type, *context, *envelope;
    } cases[] = {
        {"aes256-gcm96", NULL,
         "01000000077477656c7665206279746573cf9583dab2ad4bebbb18536615278b8d2e1c08fd789af103c18af0d0ea3d"},
        {"chacha20-poly1305", NULL,
         "01000000077477656c76652062797465739cd092ab61cddfbe619f98fb94a2dd099f41c7ef25c108f46d8a51b3df1c"},
        {"aes256-gcm96", "tenant-1",
         "01000000077477656c76652062797465734dda38e8f50ec47278f4bcd50aa1c24e8260cceeae1623e49cd21ec32481"},
    };
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        Pb__WrappedVersion *key = golden_key(&rig, cases[i].type, cases[i].context != NULL);
        km_data_request request = {.input = rig_hex(&rig.arena, cases[i].envelope),
                                   .associated_data = km_span_of("order 66"),
                                   .context = km_span_of(cases[i].context)};
        km_data_response response;
        assert_ok(rig_call(&rig, KM_METHOD_DECRYPT, key, request, &response));
        assert_span_equal(response.output, MESSAGE);
        assert_int_equal(response.key_version, 7);
        assert_ok(rig_call(&rig, KM_METHOD_HMAC, key, (km_data_request){.input = MESSAGE}, &response));
        assert_span_equal(
            response.output,
            rig_hex(&rig.arena, "0100000007d262c96cb39ecf6863c469569a9ce2c986ba45d411ae8ca4093dd333947a1d25"));
    }
}

static void check_encryption(worker_rig *rig, Pb__WrappedVersion *key, bool is_rsa, uint64_t *seed) {
    uint8_t random[400];
    km_random(random, sizeof random);
    km_span plaintext = {random, test_random(seed) % 191};
    km_data_request request = {.input = plaintext,
                               .associated_data = {random + 200, is_rsa ? 0 : test_random(seed) % 40},
                               .context = {random + 300, key->derived ? 1 + test_random(seed) % 100 : 0}};
    km_data_response sealed, opened;
    assert_ok(rig_call(rig, KM_METHOD_ENCRYPT, key, request, &sealed));
    request.input = sealed.output;
    size_t bit = test_random(seed) % (sealed.output.len * 8);
    ((uint8_t *)sealed.output.data)[bit / 8] ^= 1U << bit % 8;
    assert_fails(rig_call(rig, KM_METHOD_DECRYPT, key, request, &opened), KM_INVALID, "ciphertext");
    ((uint8_t *)sealed.output.data)[bit / 8] ^= 1U << bit % 8;
    assert_ok(rig_call(rig, KM_METHOD_DECRYPT, key, request, &opened));
    assert_span_equal(opened.output, plaintext);
}

static void check_tag(worker_rig *rig, Pb__WrappedVersion *key, km_method_id make, km_method_id check,
                      km_data_request request) {
    km_data_response made, verdict;
    assert_ok(rig_call(rig, make, key, request, &made));
    request.signature = made.output;
    assert_ok(rig_call(rig, check, key, request, &verdict));
    assert_true(verdict.valid);
    request.input = km_span_of("retreat at dusk");
    assert_ok(rig_call(rig, check, key, request, &verdict));
    assert_false(verdict.valid);
}

static void check_uses(worker_rig *rig, const km_key_type *type, Pb__WrappedVersion *key, uint64_t *seed) {
    km_data_request request = {.input = {MESSAGE.data, test_random(seed) % MESSAGE.len}, .hash = test_random(seed) % 9};
    km_data_response unused;
    check_tag(rig, key, KM_METHOD_HMAC, KM_METHOD_VERIFY_HMAC, request);
    if (type->uses & KM_USE_ENCRYPT)
        check_encryption(rig, key, type->is_asymmetric, seed);
    else
        assert_fails(rig_call(rig, KM_METHOD_ENCRYPT, key, (km_data_request){0}, &unused), KM_INVALID,
                     "cannot encrypt");
    request.hash = type->takes & KM_TAKES_HASH ? request.hash : 0;
    request.padding = type->takes & KM_TAKES_PADDING ? test_random(seed) % 3 : 0;
    request.encoding = test_random(seed) % 2;
    request.context = key->derived ? MESSAGE : (km_span){0};
    if (type->uses & KM_USE_SIGN)
        check_tag(rig, key, KM_METHOD_SIGN, KM_METHOD_VERIFY, request);
    else
        assert_fails(rig_call(rig, KM_METHOD_SIGN, key, request, &unused), KM_INVALID, "cannot sign");
}

TEST(every_type_undoes_what_it_does_and_refuses_the_rest) {
    uint64_t seed = test_seed();
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++)
        for (int derived = 0;
             !type->object_only && km_key_type_is_in_openssl(type) && derived <= !!(type->uses & KM_USE_DERIVE);
             derived++) {
            Pb__WrappedVersion *key = rig_describe(&rig, type->name);
            key->derived = derived;
            rig_wrap(&rig, key, NULL);
            for (int round = 0; round < 24; round++)
                check_uses(&rig, type, key, &seed);
        }
}

// tests/slow/test_post_quantum.py runs this program on an OpenSSL that has every type.
TEST(a_type_is_announced_only_if_openssl_has_it) {
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    KM_AUTO(km_arena) arena = {0};
    Pb__Hello hello = PB__HELLO__INIT;
    km_backend_instance_list_capabilities(&rig.instance, &arena, &hello);
    size_t announced = 0;
    for (size_t i = 0; i < hello.n_capabilities; i++)
        announced += strcmp(hello.capabilities[i], "mldsa-65:sign") == 0 ||
                     strcmp(hello.capabilities[i], "mlkem-768:decapsulate") == 0;

    const km_key_type *type = NULL;
    assert_ok(km_key_type_find(km_span_of("mldsa-65"), &type));
    km_status status = km_backend_instance_check_operation(&rig.instance, type, km_job_row(KM_METHOD_SIGN));
    bool is_new_enough = OPENSSL_version_minor() >= 5;
    assert_int_equal(announced, is_new_enough ? 2 : 0);
    if (is_new_enough)
        assert_ok(status);
    else
        assert_fails(status, KM_UNAVAILABLE, "need OpenSSL 3.5 or later, and this worker runs on 3.");
}

static int compare_nonces(const void *a, const void *b) {
    return memcmp(a, b, KM_AEAD_NONCE_BYTES);
}

TEST(no_nonce_comes_twice_within_or_across_frames) {
    const size_t frames[] = {1, 1, 2, KM_NONCES_PER_DRAW, KM_NONCES_PER_DRAW + 1, 2500, 1};
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    Pb__WrappedVersion *key = rig_new_key(&rig, "aes128-gcm96");
    KM_AUTO(km_buffer) nonces = {0};
    for (size_t i = 0; i < KM_COUNT(frames); i++) {
        Pb__Done *done = NULL;
        assert_ok(run_many(&rig, KM_METHOD_ENCRYPT, key, (km_data_request){0}, frames[i], &done));
        assert_int_equal(done->n_outcomes, frames[i]);
        for (size_t job = 0; job < frames[i]; job++) {
            km_data_response response;
            assert_ok(km_data_response_decode(km_pb_span(done->outcomes[job]->response), &response));
            km_buffer_append(&nonces, (km_span){response.output.data + KM_ENVELOPE_HEADER_BYTES, KM_AEAD_NONCE_BYTES});
        }
    }
    qsort(nonces.data, nonces.len / KM_AEAD_NONCE_BYTES, KM_AEAD_NONCE_BYTES, compare_nonces);
    for (size_t at = KM_AEAD_NONCE_BYTES; at < nonces.len; at += KM_AEAD_NONCE_BYTES)
        assert_int_not_equal(compare_nonces(nonces.data + at - KM_AEAD_NONCE_BYTES, nonces.data + at), 0);
}

TEST(a_cached_key_serves_only_its_own_whole_record) {
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    Pb__WrappedVersion *key = rig_new_key(&rig, "aes256-gcm96");
    km_data_response response;
    km_span exported = {0};
    assert_ok(rig_call(&rig, KM_METHOD_ENCRYPT, key, (km_data_request){0}, &response));
    assert_fails(rig_job(&rig, PB__TASK__TASK_EXPORT, key, NULL, (km_span){0}, &exported), KM_PRECONDITION,
                 "exportable");
    Pb__WrappedVersion forged = *key;
    forged.exportable = true;
    assert_fails(rig_job(&rig, PB__TASK__TASK_EXPORT, &forged, NULL, (km_span){0}, &exported), KM_DATA_LOSS, "unwrap");
    forged = *key;
    forged.wrapped = rig_new_key(&rig, "aes256-gcm96")->wrapped;
    assert_fails(rig_call(&rig, KM_METHOD_ENCRYPT, &forged, (km_data_request){0}, &response), KM_DATA_LOSS, "unwrap");
    assert_int_equal(exported.len, 0);
}

TEST(the_cache_keeps_to_its_budget_and_wipes_idle_keys) {
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    Pb__WrappedVersion *first = rig_new_key(&rig, "aes256-gcm96");
    km_data_response sealed, response;
    assert_ok(rig_call(&rig, KM_METHOD_ENCRYPT, first, (km_data_request){.input = MESSAGE}, &sealed));
    assert_non_null(km_key_cache_find(&rig.runner->workspace.keys, rig_pack(&rig, first), km_now_us()));
    for (int i = 0; i < 2000; i++)
        assert_ok(rig_call(&rig, KM_METHOD_HMAC, rig_new_key(&rig, "aes256-gcm96"), (km_data_request){0}, &response));
    assert_in_range(rig.runner->workspace.keys.used_bytes, KM_KIB(1000), KM_MIB(1));
    assert_null(km_key_cache_find(&rig.runner->workspace.keys, rig_pack(&rig, first), km_now_us()));
    assert_ok(rig_call(&rig, KM_METHOD_DECRYPT, first, (km_data_request){.input = sealed.output}, &response));

    int64_t later_us = km_now_us() + 60 * KM_US_PER_SECOND;
    assert_non_null(km_key_cache_find(&rig.runner->workspace.keys, rig_pack(&rig, first), later_us));
    km_frame_runner_sweep(rig.runner, later_us);
    assert_in_range(rig.runner->workspace.keys.used_bytes, 1, KM_KIB(4));
    km_frame_runner_sweep(rig.runner, later_us + 1);
    assert_int_equal(rig.runner->workspace.keys.used_bytes, 0);
}

// Another runner, which has seen no other key, is the witness.
TEST(keys_that_take_turns_in_a_cipher_context_never_mix) {
    static const char *const types[] = {"aes128-gcm96", "aes256-gcm96", "chacha20-poly1305"};
    uint64_t seed = test_seed();
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    Pb__WrappedVersion *keys[3 * KM_CIPHER_SLOTS];
    for (size_t i = 0; i < KM_COUNT(keys); i++) {
        keys[i] = rig_describe(&rig, types[test_random(&seed) % KM_COUNT(types)]);
        keys[i]->derived = test_random(&seed) % 2 == 1;
        rig_wrap(&rig, keys[i], NULL);
    }
    for (int round = 0; round < 500; round++) {
        Pb__WrappedVersion *key = keys[test_random(&seed) % KM_COUNT(keys)];
        km_data_request request = {.input = MESSAGE,
                                   .context = {MESSAGE.data, key->derived ? 1 + test_random(&seed) % 3 : 0}};
        km_data_response response;
        assert_ok(rig_call(&rig, KM_METHOD_ENCRYPT, key, request, &response));
        request.input = response.output;
        km_frame_runner *used = rig.runner;
        rig.runner = km_frame_runner_new(&rig.instance, 0, KM_MIB(1));
        km_status opened = rig_call(&rig, KM_METHOD_DECRYPT, key, request, &response);
        km_frame_runner_free(&rig.runner);
        rig.runner = used;
        assert_ok(opened);
        assert_span_equal(response.output, MESSAGE);
    }
    km_frame_runner_sweep(rig.runner, 0);
    for (size_t i = 0; i < KM_CIPHER_SLOTS; i++)
        assert_null(rig.runner->workspace.ciphers.slots[i].context);
}

TEST(the_clusters_own_keys_serve_no_job_and_cannot_be_made_by_one) {
    const char *const types[] = {KM_ROW_MAC_KEY, KM_AUDIT_KEY, KM_BACKUP_KEY, KM_IMPORT_KEY};
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    km_span response = {0};
    for (size_t i = 0; i < KM_COUNT(types); i++) {
        Pb__WrappedVersion *key = NULL;
        assert_ok(km_cluster_key_create(rig.keyring, types[i], &rig.arena, &key, NULL));
        for (uint32_t method = KM_METHOD_ENCRYPT; method <= KM_METHOD_VERIFY_HMAC; method++)
            assert_fails(rig_job(&rig, method, key, NULL, (km_span){0}, &response), KM_INVALID, types[i]);
        assert_fails(rig_job(&rig, PB__TASK__TASK_EXPORT, key, NULL, (km_span){0}, &response), KM_INVALID, types[i]);
        Pb__GenerateTask task = PB__GENERATE_TASK__INIT;
        task.version = key;
        assert_fails(rig_job(&rig, PB__TASK__TASK_GENERATE, NULL, NULL, rig_pack(&rig, &task), &response), KM_INVALID,
                     types[i]);
    }
    Pb__ImportTask task = PB__IMPORT_TASK__INIT;
    task.version = rig_describe(&rig, "aes256-gcm96");
    assert_fails(
        rig_job(&rig, PB__TASK__TASK_IMPORT, rig_new_key(&rig, "rsa-2048"), NULL, rig_pack(&rig, &task), &response),
        KM_INVALID, "import key");
}

TEST(a_rewrap_stays_within_one_key_even_when_the_cache_holds_one_version) {
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, 1);
    Pb__WrappedVersion *old = rig_new_key(&rig, "aes256-gcm96"), *new = rig_describe(&rig, "aes256-gcm96");
    new->key_id = old->key_id;
    new->number = 8;
    km_data_response response;
    assert_ok(rig_call(&rig, KM_METHOD_ENCRYPT, old, (km_data_request){.input = MESSAGE}, &response));
    km_span request = rig_request(&rig, (km_data_request){.input = response.output}), moved = {0};
    assert_fails(rig_job(&rig, KM_METHOD_REWRAP, old, rig_new_key(&rig, "aes256-gcm96"), request, &moved), KM_INVALID,
                 "one key");
    assert_ok(rig_job(&rig, KM_METHOD_REWRAP, old, rig_wrap(&rig, new, NULL), request, &moved));
    assert_ok(km_data_response_decode(moved, &response));
    km_data_request opening = {.input = response.output};
    assert_fails(rig_call(&rig, KM_METHOD_DECRYPT, old, opening, &response), KM_INVALID, "version 8, not 7");
    assert_ok(rig_call(&rig, KM_METHOD_DECRYPT, new, opening, &response));
    assert_span_equal(response.output, MESSAGE);
}

TEST(frames_and_replies_keep_to_their_limits) {
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    Pb__WrappedVersion *key = rig_new_key(&rig, "aes256-gcm96");
    Pb__Done *done = NULL;
    km_data_request most = {.size_bytes = KM_MAX_RANDOM_BYTES};
    assert_ok(run_many(&rig, KM_METHOD_GENERATE_RANDOM, key, most, KM_MAX_FRAME_CALLS, &done));
    assert_true(done->frame_id == UINT64_MAX);
    assert_int_equal(done->n_outcomes, KM_MAX_FRAME_CALLS);
    assert_int_equal(done->outcomes[0]->code, KM_OK);
    assert_int_equal(done->outcomes[KM_MAX_FRAME_CALLS - 1]->code, KM_UNAVAILABLE);
    assert_fails(run_many(&rig, KM_METHOD_HASH, key, (km_data_request){0}, KM_MAX_FRAME_CALLS + 1, &done), KM_INVALID,
                 "at most");
    assert_fails(rig_run(&rig, km_span_of("\x1a\x7f"), &rig.arena, &done), KM_INVALID, "well-formed");
    km_span response = {0};
    assert_fails(rig_job(&rig, KM_METHOD_ENCRYPT, NULL, NULL, (km_span){0}, &response), KM_INVALID, "no key version");
    assert_fails(rig_job(&rig, KM_METHOD_CREATE_KEY, key, NULL, (km_span){0}, &response), KM_UNSUPPORTED,
                 "operation 40");
    key->backend = "pkcs11";
    assert_fails(rig_job(&rig, KM_METHOD_ENCRYPT, key, NULL, (km_span){0}, &response), KM_PRECONDITION, "pkcs11");
}

static KM_RESULT sign_wrongly(const km_backend_thread *thread, km_unwrapped_key *key, const km_signature_scheme *scheme,
                              km_span input, km_buffer *out) {
    (void)thread;
    (void)scheme;
    (void)input;
    return km_random_secret(2 * key->type->key_bytes, out);
}

TEST(a_cards_wrong_signature_is_not_returned) {
    km_backend card = km_software_backend;
    card.name = "faulty";
    card.is_hsm = true;
    card.sign = sign_wrongly;
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &card, KM_MIB(1));
    Pb__WrappedVersion *key = rig_new_key(&rig, "ecdsa-p256");
    km_data_response response;
    assert_fails(rig_call(&rig, KM_METHOD_SIGN, key, (km_data_request){0}, &response), KM_UNAVAILABLE,
                 "does not verify");
    assert_fails(rig_call(&rig, KM_METHOD_HMAC, key, (km_data_request){0}, &response), KM_UNSUPPORTED, "'hmac'");
}

TEST(a_job_cannot_ride_into_the_wrong_lane_behind_another) {
    static const uint32_t orders[][2] = {{KM_METHOD_ENCRYPT, PB__TASK__TASK_DESTROY},
                                         {PB__TASK__TASK_DESTROY, KM_METHOD_ENCRYPT}};
    KM_AUTO(worker_rig) rig;
    worker_rig_open(&rig, &km_software_backend, KM_MIB(1));
    Pb__WrappedVersion *key = rig_new_key(&rig, "aes256-gcm96");
    for (size_t i = 0; i < KM_COUNT(orders); i++) {
        Pb__Job first = PB__JOB__INIT, second = PB__JOB__INIT;
        first.operation = orders[i][0];
        second.operation = orders[i][1];
        first.version = second.version = 1;
        Pb__Work work = PB__WORK__INIT;
        work.n_versions = 1;
        work.versions = &key;
        work.n_jobs = 3;
        work.jobs = (Pb__Job *[]){&first, &second, &first};
        Pb__Done *done = NULL;
        assert_ok(rig_run(&rig, rig_pack(&rig, &work), &rig.arena, &done));
        assert_int_equal(done->outcomes[0]->code, KM_OK);
        assert_int_equal(done->outcomes[1]->code, KM_INVALID);
        assert_non_null(strstr(done->outcomes[1]->message, "cost class"));
        assert_int_equal(done->outcomes[2]->code, KM_OK);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(golden_ciphertexts_and_macs_hold),
        cmocka_unit_test(every_type_undoes_what_it_does_and_refuses_the_rest),
        cmocka_unit_test(a_type_is_announced_only_if_openssl_has_it),
        cmocka_unit_test(no_nonce_comes_twice_within_or_across_frames),
        cmocka_unit_test(a_cached_key_serves_only_its_own_whole_record),
        cmocka_unit_test(the_cache_keeps_to_its_budget_and_wipes_idle_keys),
        cmocka_unit_test(keys_that_take_turns_in_a_cipher_context_never_mix),
        cmocka_unit_test(the_clusters_own_keys_serve_no_job_and_cannot_be_made_by_one),
        cmocka_unit_test(a_rewrap_stays_within_one_key_even_when_the_cache_holds_one_version),
        cmocka_unit_test(frames_and_replies_keep_to_their_limits),
        cmocka_unit_test(a_cards_wrong_signature_is_not_returned),
        cmocka_unit_test(a_job_cannot_ride_into_the_wrong_lane_behind_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
