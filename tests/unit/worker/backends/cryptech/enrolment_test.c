// What a worker does with copy tasks that a coordinator has made up. Its card is never reached: it has no keys.
#include "worker/backends/cryptech/enrolment.h"

#include "tests/support/unit.h"
#include "worker/backends/cryptech/tasks.h"

#define RECEIVER "the receiving card's transport key"

typedef struct {
    km_keyring *keyring, *other_root;
    km_card *card;
    km_unwrapped_key key;
    km_arena arena;
} fixture;

static km_keyring *new_keyring(void) {
    km_keyring *keyring = NULL;
    uint8_t id[KM_ID_BYTES];
    assert_ok(km_keyring_new(km_span_of("cluster-id-00001"), &keyring));
    assert_ok(km_keyring_add_new(keyring, id));
    return keyring;
}

static int set_up(void **state) {
    fixture *f = *state = KM_NEW(fixture);
    f->keyring = new_keyring();
    f->other_root = new_keyring();
    f->card = km_card_new(&(km_card_config){.path = "", .group = "vault"});
    f->card->fault = KM_SUCCESS;
    f->card->id = km_card_id_of(km_span_of(RECEIVER));
    km_buffer_append_text(&f->key.material.key, "\001a key's 16 bytes");
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    km_keyring_free(&f->keyring);
    km_keyring_free(&f->other_root);
    km_card_free(&f->card);
    km_material_free(&f->key.material);
    km_arena_free(&f->arena);
    free(f);
    return 0;
}

static KM_RESULT run_task(fixture *f, uint32_t task, const void *request) {
    KM_AUTO(km_buffer) packed = {0};
    KM_AUTO(km_buffer) response = {0};
    km_pack(request, &packed);
    return km_card_run_task(f->card, f->keyring, task, &f->key, km_buffer_span(&packed), &response);
}

static KM_RESULT copy_out(fixture *f, km_keyring *enroller, const char *group, const char *transport_key) {
    Pb__WrappedVersion *enrolment = NULL;
    assert_ok(km_enrolment_make(enroller, group, &f->card->id, &f->arena, &enrolment));
    Pb__CopyOutTask task = PB__COPY_OUT_TASK__INIT;
    task.transport_key = km_pb_bytes(km_span_of(transport_key));
    task.enrolment = enrolment->wrapped;
    return run_task(f, PB__TASK__TASK_COPY_OUT, &task);
}

static void an_export_needs_the_enrolment_of_that_card_in_that_group(void **state) {
    fixture *f = *state;
    assert_fails(copy_out(f, f->keyring, "vault", "a coordinator's own key"), KM_DENIED, "not enrolled");
    assert_fails(copy_out(f, f->keyring, "testing", RECEIVER), KM_DENIED, "not enrolled");
    assert_fails(copy_out(f, f->other_root, "vault", RECEIVER), KM_DENIED, "not enrolled");
    assert_fails(copy_out(f, f->keyring, "vault", RECEIVER), KM_UNAVAILABLE, "has this key"); // Past the check.
}

static void a_copy_opens_only_as_it_was_addressed(void **state) {
    fixture *f = *state;
    km_card_id other_card = km_card_id_of(km_span_of("another"));
    km_span version = KM_SPAN(f->key.version_id);
    const km_copy_address addresses[] = {{"vault", &other_card, version},
                                         {"testing", &f->card->id, version},
                                         {"vault", &f->card->id, km_span_of("another version.")}};
    const km_card_export sent = {km_span_of("pkcs8"), km_span_of("kek")};
    for (size_t i = 0; i < KM_COUNT(addresses); i++) {
        KM_AUTO(km_buffer) wrapped = {0};
        assert_ok(km_copy_seal(f->keyring, &addresses[i], &sent, &wrapped));
        Pb__KeyCopy copy = PB__KEY_COPY__INIT;
        copy.wrapped = km_pb_bytes(km_buffer_span(&wrapped));
        assert_fails(run_task(f, PB__TASK__TASK_COPY_IN, &copy), KM_DENIED, "for this card");
        KM_AUTO(km_material) room = {0};
        km_card_export opened;
        assert_ok(km_copy_open(f->keyring, &addresses[i], km_buffer_span(&wrapped), &room, &opened));
        assert_true(km_span_equal(opened.pkcs8, sent.pkcs8) && km_span_equal(opened.kek, sent.kek));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_export_needs_the_enrolment_of_that_card_in_that_group),
                                       cmocka_unit_test(a_copy_opens_only_as_it_was_addressed)};
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
