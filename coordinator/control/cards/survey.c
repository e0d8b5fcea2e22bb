#include "coordinator/control/cards/survey.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/crypto/public_pem.h"

// An HSM that has hung, or is busy making a key, must not hold up the survey of the others for long.
enum { INVENTORY_TIMEOUT_MS = 5000 };

static bool is_in_group(const Pb__WorkerStatus *worker, const char *backend, const char *group) {
    return strcmp(worker->backend, backend) == 0 && strcmp(worker->group, group) == 0;
}

km_status km_card_snapshot_read(km_handler_context *context, km_card_snapshot *out) {
    out->view = km_context_local_view(context);
    return km_store_list_enrolments(context->store, context->arena, &out->enrolments, &out->enrolment_count);
}

bool km_card_snapshot_starts_group(const km_card_snapshot *snapshot, size_t worker) {
    const Pb__WorkerStatus *candidate = snapshot->view->workers[worker];
    for (size_t i = 0; i < worker; i++)
        if (is_in_group(snapshot->view->workers[i], candidate->backend, candidate->group))
            return false;
    return strcmp(candidate->backend, KM_SOFTWARE_BACKEND) != 0;
}

km_status km_survey_run_task(km_handler_context *context, const km_surveyed_card *card, km_worker_task task,
                             int64_t timeout_ms, void *response) {
    km_handler_context limited = *context;
    int64_t limit_us = km_now_us() + timeout_ms * KM_US_PER_MS;
    limited.deadline_us = KM_MIN(context->deadline_us, limit_us);
    task.backend = card->worker->backend;
    task.group = card->worker->group;
    task.worker_id = card->worker->id;
    return km_worker_task_run(&limited, &task, response);
}

static void ask_card(km_handler_context *context, const km_card_snapshot *snapshot, km_surveyed_card *card) {
    km_worker_task task = {.operation = PB__TASK__TASK_INVENTORY, .response_type = &pb__inventory__descriptor};
    if (card->worker->detail[0])
        card->trouble = km_fail(KM_UNAVAILABLE, "%s", card->worker->detail);
    else
        card->trouble = km_survey_run_task(context, card, task, INVENTORY_TIMEOUT_MS, &card->inventory);
    if (!card->inventory || card->inventory->transport_key.len == 0)
        return;

    card->id = km_card_id_of(km_pb_span(card->inventory->transport_key));
    for (size_t i = 0; i < snapshot->enrolment_count; i++) {
        const Pb__WrappedVersion *enrolment = snapshot->enrolments[i];
        if (km_span_equal(km_pb_span(enrolment->version_id), KM_SPAN(card->id.bytes)) &&
            is_in_group(card->worker, enrolment->backend, enrolment->group))
            card->enrolment = enrolment;
    }
}

km_survey km_survey_group(km_handler_context *context, const km_card_snapshot *snapshot, const char *backend,
                          const char *group) {
    km_survey survey = {.cards = KM_ARENA_NEW(context->arena, km_surveyed_card, snapshot->view->n_workers)};
    for (size_t i = 0; i < snapshot->view->n_workers; i++) {
        if (is_in_group(snapshot->view->workers[i], backend, group)) {
            km_surveyed_card *card = &survey.cards[survey.card_count++];
            card->worker = snapshot->view->workers[i];
            ask_card(context, snapshot, card);
        }
    }
    return survey;
}

bool km_survey_has_enrolled(const km_survey *survey, const Pb__WrappedVersion *enrolment) {
    for (size_t i = 0; i < survey->card_count; i++)
        if (survey->cards[i].enrolment == enrolment)
            return true;
    return false;
}

bool km_card_object_has_public_key(const Pb__CardObject *object, const char *public_key_pem) {
    if (object->fingerprint.len == 0)
        return true;
    KM_AUTO(km_arena) arena = {0};
    km_span der = {0};
    if (km_public_pem_to_der(public_key_pem, &arena, &der).code != KM_OK)
        return false;
    km_card_id fingerprint = km_card_id_of(der);
    return km_span_equal(km_pb_span(object->fingerprint), KM_SPAN(fingerprint.bytes));
}

// One object on one of the survey's HSMs.
typedef struct {
    const Pb__CardObject *object;
    size_t card;
} key_copy;

static int compare_bytes(ProtobufCBinaryData a, ProtobufCBinaryData b) {
    if (a.len != b.len)
        return a.len < b.len ? -1 : 1;
    return a.len > 0 ? memcmp(a.data, b.data, a.len) : 0;
}

// Two copies of one key are equal. Objects without a version id have only their names to tell them apart.
static int compare_copies(const void *left, const void *right) {
    const Pb__CardObject *a = ((const key_copy *)left)->object, *b = ((const key_copy *)right)->object;
    int order = compare_bytes(a->version_id, b->version_id);
    if (order != 0)
        return order;
    return a->version_id.len ? compare_bytes(a->fingerprint, b->fingerprint) : strcmp(a->name, b->name);
}

static size_t object_count(const km_surveyed_card *card) {
    return card->inventory ? card->inventory->n_objects : 0;
}

// Leaves the keys in the order of their version ids.
static void gather_keys(km_arena *arena, km_survey *survey) {
    size_t count = 0;
    for (size_t card = 0; card < survey->card_count; card++)
        count += object_count(&survey->cards[card]);

    key_copy *copies = KM_ARENA_NEW(arena, key_copy, count), *next = copies;
    for (size_t card = 0; card < survey->card_count; card++)
        for (size_t i = 0; i < object_count(&survey->cards[card]); i++)
            *next++ = (key_copy){.object = survey->cards[card].inventory->objects[i], .card = card};
    qsort(copies, count, sizeof *copies, compare_copies);

    // Each run of equal copies is one key.
    survey->keys = KM_ARENA_NEW(arena, km_surveyed_key, count);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_copies(&copies[i - 1], &copies[i]) != 0)
            survey->keys[survey->key_count++] = (km_surveyed_key){
                .copies = KM_ARENA_NEW(arena, const Pb__CardObject *, survey->card_count), .first = copies[i].object};
        survey->keys[survey->key_count - 1].copies[copies[i].card] = copies[i].object;
    }
}

km_status km_survey_keys(km_handler_context *context, km_survey *survey) {
    gather_keys(context->arena, survey);

    KM_AUTO(km_buffer) ids = {0};
    for (size_t i = 0; i < survey->key_count; i++)
        if (survey->keys[i].first->version_id.len == KM_ID_BYTES)
            km_buffer_append(&ids, km_pb_span(survey->keys[i].first->version_id));
    km_known_version *known = NULL;
    size_t count = 0;
    if (ids.len > 0)
        KM_TRY(km_store_find_versions(context->store, km_buffer_span(&ids), context->arena, &known, &count));

    // Both lists are in the order of version ids, so one pass matches them.
    size_t at = 0;
    for (km_surveyed_key *key = survey->keys; key < survey->keys + survey->key_count; key++) {
        while (at < count && compare_bytes(known[at].version->version_id, key->first->version_id) < 0)
            at++;
        if (at < count && compare_bytes(known[at].version->version_id, key->first->version_id) == 0 &&
            km_card_object_has_public_key(key->first, known[at].public_key_pem))
            key->version = known[at].version;
    }
    return KM_SUCCESS;
}
