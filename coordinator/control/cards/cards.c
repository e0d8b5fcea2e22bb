// ListCards.
#include "common/formats/encoding.h"
#include "coordinator/control/cards/handlers.h"
#include "coordinator/control/cards/survey.h"

enum { MAX_ORPHANS_NAMED = 100 };

// An orphan is an object on the HSM that the database has no version for.
static void count_keys(const km_survey *survey, size_t index, Pb__Card *card) {
    for (const km_surveyed_key *key = survey->keys; key < survey->keys + survey->key_count; key++) {
        const Pb__CardObject *copy = key->copies[index];
        if (key->version && copy) {
            card->keys++;
        } else if (key->version) {
            card->missing_keys++;
        } else if (copy) {
            card->orphan_count++;
            if (card->n_orphans < MAX_ORPHANS_NAMED)
                card->orphans[card->n_orphans++] = copy->name;
        }
    }
}

static Pb__Card *describe_card(km_arena *arena, const km_survey *survey, size_t index) {
    const km_surveyed_card *found = &survey->cards[index];
    Pb__Card *card = km_pb_new(arena, &pb__card__descriptor);
    card->id = found->id.text;
    card->backend = found->worker->backend;
    card->group = found->worker->group;
    card->worker_id = found->worker->id;
    card->node = found->worker->node;
    card->location = found->worker->card;
    card->state = found->worker->state;
    card->detail = found->trouble.message;
    card->enrolled = found->enrolment != NULL;
    card->orphans = KM_ARENA_NEW(arena, const char *, MAX_ORPHANS_NAMED);
    if (found->inventory)
        count_keys(survey, index, card);
    return card;
}

static Pb__Card *describe_absent(km_arena *arena, const Pb__WrappedVersion *enrolment) {
    Pb__Card *card = km_pb_new(arena, &pb__card__descriptor);
    card->id = km_hex_text(km_pb_span(enrolment->version_id), arena);
    card->backend = enrolment->backend;
    card->group = enrolment->group;
    card->state = "absent";
    card->enrolled = true;
    return card;
}

km_status km_handle_list_cards(km_handler_context *context, const Pb__ListCardsRequest *request,
                               Pb__ListCardsResponse *response) {
    (void)request;
    km_card_snapshot snapshot;
    KM_TRY(km_card_snapshot_read(context, &snapshot));
    response->cards = KM_ARENA_NEW(context->arena, Pb__Card *, snapshot.view->n_workers + snapshot.enrolment_count);
    bool *present = KM_ARENA_NEW(context->arena, bool, snapshot.enrolment_count);

    for (size_t first = 0; first < snapshot.view->n_workers; first++) {
        if (!km_card_snapshot_starts_group(&snapshot, first))
            continue;
        const Pb__WorkerStatus *worker = snapshot.view->workers[first];
        km_survey survey = km_survey_group(context, &snapshot, worker->backend, worker->group);
        KM_TRY(km_survey_keys(context, &survey));
        for (size_t i = 0; i < survey.card_count; i++)
            response->cards[response->n_cards++] = describe_card(context->arena, &survey, i);
        for (size_t i = 0; i < snapshot.enrolment_count; i++)
            if (km_survey_has_enrolled(&survey, snapshot.enrolments[i]))
                present[i] = true;
    }

    for (size_t i = 0; i < snapshot.enrolment_count; i++)
        if (!present[i])
            response->cards[response->n_cards++] = describe_absent(context->arena, snapshot.enrolments[i]);
    return KM_SUCCESS;
}
