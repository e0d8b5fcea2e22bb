#include "coordinator/control/cards/copies.h"

#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "coordinator/control/cards/survey.h"

enum { COPY_TIMEOUT_MS = 30000 };
// How long a call, or a round of housekeeping, goes on starting copies.
#define COPYING_US (5 * KM_US_PER_SECOND)
// Cards are surveyed whenever their workers or enrolments change, and otherwise this often.
#define SURVEY_INTERVAL_US (30 * KM_US_PER_SECOND)
#define RETRY_INTERVAL_US (3 * KM_US_PER_SECOND)

static void schedule_survey(const km_handler_context *context, int64_t after_us) {
    atomic_store(&context->shared->survey_schedule->next_survey_us, km_now_us() + after_us);
}

static bool is_enrolment_for(const Pb__WrappedVersion *enrolment, const Pb__WrappedVersion *version) {
    return strcmp(enrolment->backend, version->backend) == 0 && strcmp(enrolment->group, version->group) == 0;
}

static bool group_has_enrolments(const km_card_snapshot *snapshot, const Pb__WrappedVersion *version) {
    for (size_t i = 0; i < snapshot->enrolment_count; i++)
        if (is_enrolment_for(snapshot->enrolments[i], version))
            return true;
    return false;
}

// On failure, *culprit is the card that failed.
static KM_RESULT copy(km_handler_context context, const Pb__WrappedVersion *version, km_surveyed_card *from,
                      km_surveyed_card *to, km_surveyed_card **culprit) {
    KM_AUTO(km_arena) arena = {0};
    context.arena = &arena;
    Pb__CopyOutTask request = PB__COPY_OUT_TASK__INIT;
    request.transport_key = to->inventory->transport_key;
    request.enrolment = to->enrolment->wrapped;
    Pb__KeyCopy *wrapped = NULL;
    km_worker_task task = {.operation = PB__TASK__TASK_COPY_OUT,
                           .version = version,
                           .request = &request,
                           .response_type = &pb__key_copy__descriptor};
    km_status exported = km_survey_run_task(&context, from, task, COPY_TIMEOUT_MS, &wrapped);
    if (exported.code != KM_OK) {
        // The exporting worker denies a copy when the receiver's enrolment does not hold.
        *culprit = exported.code == KM_DENIED ? to : from;
        return exported;
    }

    *culprit = to;
    task = (km_worker_task){.operation = PB__TASK__TASK_COPY_IN, .version = version, .request = wrapped};
    return km_survey_run_task(&context, to, task, COPY_TIMEOUT_MS, NULL);
}

static km_surveyed_card *find_holder(const km_survey *survey, const km_surveyed_key *key) {
    for (size_t i = 0; i < survey->card_count; i++)
        if (key->copies[i] && survey->cards[i].trouble.code == KM_OK)
            return &survey->cards[i];
    return NULL;
}

// Returns whether every enrolled card that answered has the key now. A card that fails is left alone from then on.
static bool share(km_handler_context *context, km_survey *survey, const km_surveyed_key *key, int64_t until_us) {
    bool complete = true;
    for (size_t i = 0; i < survey->card_count; i++) {
        km_surveyed_card *to = &survey->cards[i];
        if (!to->enrolment || key->copies[i])
            continue;
        km_surveyed_card *from = find_holder(survey, key);
        if (!from || to->trouble.code != KM_OK || km_now_us() > until_us) {
            complete = false;
            continue;
        }

        km_surveyed_card *culprit = NULL;
        km_status status = copy(*context, key->version, from, to, &culprit);
        const char *group = key->version->group;
        if (status.code == KM_OK) {
            km_log(KM_LOG_INFO, "copied a key to a card", "group", group, "from", from->id.text, "to", to->id.text);
        } else {
            km_log(KM_LOG_WARNING, "could not copy a key to a card", "group", group, "from", from->id.text, "to",
                   to->id.text, "error", status.message);
            culprit->trouble = status;
            complete = false;
        }
    }
    return complete;
}

static const Pb__CardObject *find_object(const Pb__Inventory *inventory, const Pb__WrappedVersion *version,
                                         const char *public_key_pem) {
    for (size_t i = 0; inventory && i < inventory->n_objects; i++)
        if (km_span_equal(km_pb_span(inventory->objects[i]->version_id), km_pb_span(version->version_id)) &&
            km_card_object_has_public_key(inventory->objects[i], public_key_pem))
            return inventory->objects[i];
    return NULL;
}

void km_cards_share_new_version(km_handler_context *context, const Pb__WrappedVersion *version,
                                const char *public_key_pem) {
    if (strcmp(version->backend, KM_CRYPTECH_BACKEND) != 0)
        return;
    KM_AUTO(km_arena) arena = {0};
    km_handler_context sharing = *context;
    sharing.arena = &arena;
    sharing.deadline_us -= (context->deadline_us - km_now_us()) / 2; // The other half is for the commit.
    km_card_snapshot snapshot;
    if (km_card_snapshot_read(&sharing, &snapshot).code != KM_OK || !group_has_enrolments(&snapshot, version))
        return;

    km_survey survey = km_survey_group(&sharing, &snapshot, version->backend, version->group);
    km_surveyed_key key = {.copies = KM_ARENA_NEW(&arena, const Pb__CardObject *, survey.card_count),
                           .version = version};
    bool all_answered = true;
    for (size_t i = 0; i < survey.card_count; i++) {
        key.copies[i] = find_object(survey.cards[i].inventory, version, public_key_pem);
        if (!survey.cards[i].inventory)
            all_answered = false;
    }
    if (!share(&sharing, &survey, &key, km_now_us() + COPYING_US) || !all_answered)
        schedule_survey(context, RETRY_INTERVAL_US);
}

static KM_RESULT catch_up_group(km_handler_context context, const km_card_snapshot *snapshot, const char *group,
                                int64_t until_us, bool *complete) {
    KM_AUTO(km_arena) arena = {0};
    context.arena = &arena;
    km_survey survey = km_survey_group(&context, snapshot, KM_CRYPTECH_BACKEND, group);
    // Only a ready card that gave no answer calls for an early retry. Any other is surveyed when its state changes.
    for (size_t i = 0; i < survey.card_count; i++)
        if (!survey.cards[i].inventory && strcmp(survey.cards[i].worker->state, "ready") == 0)
            *complete = false;

    KM_TRY(km_survey_keys(&context, &survey));
    for (const km_surveyed_key *key = survey.keys; key < survey.keys + survey.key_count; key++) {
        if (!key->version || strcmp(key->version->group, group) != 0)
            continue;
        if (!share(&context, &survey, key, until_us))
            *complete = false;
    }
    return KM_SUCCESS;
}

static bool is_cryptech(const Pb__WorkerStatus *worker) {
    return strcmp(worker->backend, KM_CRYPTECH_BACKEND) == 0;
}

static uint64_t hash_of(const km_buffer *bytes) {
    uint64_t hash = 0;
    memcpy(&hash, km_card_id_of(km_buffer_span(bytes)).bytes, sizeof hash);
    return hash;
}

// Changes with the cards' workers, their states and the enrolments. It is a sum because their order means nothing.
static uint64_t hash_snapshot(const km_card_snapshot *snapshot) {
    uint64_t sum = 0;
    for (size_t i = 0; i < snapshot->view->n_workers; i++) {
        const Pb__WorkerStatus *worker = snapshot->view->workers[i];
        if (!is_cryptech(worker))
            continue;
        KM_AUTO(km_buffer) text = {0};
        km_buffer_printf(&text, "%s %s", worker->id, worker->state);
        sum += hash_of(&text);
    }
    for (size_t i = 0; i < snapshot->enrolment_count; i++) {
        KM_AUTO(km_buffer) encoded = {0};
        km_pack(snapshot->enrolments[i], &encoded);
        sum += hash_of(&encoded);
    }
    return sum;
}

// It notes the snapshot, so that each change makes one survey due.
static bool survey_is_due(km_survey_schedule *schedule, const km_card_snapshot *snapshot) {
    uint64_t hash = hash_snapshot(snapshot);
    bool changed = hash != schedule->snapshot_hash;
    schedule->snapshot_hash = hash;
    return changed || km_now_us() >= atomic_load(&schedule->next_survey_us);
}

static bool has_cryptech_worker(const Pb__GetClusterStatusResponse *view) {
    for (size_t i = 0; i < view->n_workers; i++)
        if (is_cryptech(view->workers[i]))
            return true;
    return false;
}

km_status km_cards_catch_up(km_handler_context *context) {
    if (!has_cryptech_worker(km_context_local_view(context)))
        return KM_SUCCESS;
    km_card_snapshot snapshot;
    KM_TRY(km_card_snapshot_read(context, &snapshot));
    if (!survey_is_due(context->shared->survey_schedule, &snapshot) || snapshot.enrolment_count == 0)
        return KM_SUCCESS;

    // This comes first, so that it does not undo the earlier survey that a handler may ask for meanwhile.
    schedule_survey(context, SURVEY_INTERVAL_US);
    bool complete = true;
    km_status status = KM_SUCCESS;
    for (size_t i = 0; i < snapshot.view->n_workers && status.code == KM_OK; i++) {
        const Pb__WorkerStatus *worker = snapshot.view->workers[i];
        if (is_cryptech(worker) && km_card_snapshot_starts_group(&snapshot, i))
            status = catch_up_group(*context, &snapshot, worker->group, km_now_us() + COPYING_US, &complete);
    }
    if (!complete || status.code != KM_OK)
        schedule_survey(context, RETRY_INTERVAL_US);
    return status;
}

km_status km_cards_check_all_present(km_handler_context *context, const Pb__WrappedVersion *version) {
    km_card_snapshot snapshot;
    KM_TRY(km_card_snapshot_read(context, &snapshot));
    if (!group_has_enrolments(&snapshot, version))
        return KM_SUCCESS;

    km_survey survey = km_survey_group(context, &snapshot, version->backend, version->group);
    for (size_t i = 0; i < snapshot.enrolment_count; i++)
        if (is_enrolment_for(snapshot.enrolments[i], version) &&
            !km_survey_has_enrolled(&survey, snapshot.enrolments[i]))
            return km_fail(KM_UNAVAILABLE,
                           "a destroyed key may still be on a card of the group '%.64s' that is away; bring the card "
                           "back, or run 'kmsctl card remove'",
                           version->group);
    return KM_SUCCESS;
}
