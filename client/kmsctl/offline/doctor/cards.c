// What is on the HSMs. Only their workers can tell, so this check asks the running cluster.
#include "store/cards.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/doctor/doctor.h"
#include "store/presence.h"

static KM_RESULT check_has_cards(km_doctor *doctor, bool *has_cards) {
    km_arena *arena = &doctor->cli->arena;
    Pb__WrappedVersion **enrolments = NULL;
    Pb__GetClusterStatusResponse **views = NULL;
    size_t count = 0;
    KM_TRY(km_store_list_enrolments(doctor->offline->store, arena, &enrolments, &count));
    *has_cards = count > 0;
    KM_TRY(km_store_list_views(doctor->offline->store, arena, &views, &count));
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < views[i]->n_workers; j++)
            if (strcmp(views[i]->workers[j]->backend, KM_SOFTWARE_BACKEND) != 0)
                *has_cards = true;
    return KM_SUCCESS;
}

static KM_RESULT list_cards(km_doctor *doctor, Pb__ListCardsResponse **out) {
    km_cli *cli = doctor->cli;
    Pb__GetClusterStatusRequest which = PB__GET_CLUSTER_STATUS_REQUEST__INIT;
    Pb__GetClusterStatusResponse *status;
    KM_TRY(km_cli_call(cli, KM_METHOD_GET_CLUSTER_STATUS, &which, &status));
    if (strcmp(status->cluster_id, km_cli_hex(cli, km_keyring_cluster_id(doctor->offline->keyring))) != 0)
        return km_fail(KM_INVALID, "the coordinator belongs to another cluster than the database");
    Pb__ListCardsRequest request = PB__LIST_CARDS_REQUEST__INIT;
    return km_cli_call(cli, KM_METHOD_LIST_CARDS, &request, out);
}

static void examine(km_doctor *doctor, const Pb__Card *card) {
    const char *name =
        card->worker_id[0] ? km_arena_printf(&doctor->cli->arena, "%s on %s", card->location, card->node) : card->id;
    if (!card->worker_id[0])
        km_doctor_report(doctor, KM_FINDING_WARNING, "the enrolled card %s is absent", name);
    if (card->detail[0])
        km_doctor_report(doctor, KM_FINDING_WARNING, "the card %s was not checked: %s", name, card->detail);
    if (card->missing_keys > 0)
        km_doctor_report(doctor, KM_FINDING_WARNING, "the card %s lacks %u key versions of the group '%s'%s", name,
                         card->missing_keys, card->group, card->id[0] && !card->enrolled ? "; it is not enrolled" : "");
    for (size_t i = 0; i < card->n_orphans; i++)
        km_doctor_report(doctor, KM_FINDING_WARNING,
                         "the card %s has the orphan %s: a crash left it, or the database is older than the card", name,
                         card->orphans[i]);
    if (card->orphan_count > card->n_orphans)
        km_doctor_report(doctor, KM_FINDING_WARNING, "the card %s has %zu more orphans", name,
                         card->orphan_count - card->n_orphans);
}

km_status km_doctor_check_cards(km_doctor *doctor) {
    bool has_cards = false;
    KM_TRY(check_has_cards(doctor, &has_cards));
    if (!has_cards)
        return KM_SUCCESS;

    Pb__ListCardsResponse *list = NULL;
    km_status status = list_cards(doctor, &list);
    if (status.code != KM_OK) {
        km_doctor_report(doctor, KM_FINDING_WARNING, "the cards were not asked for their keys: %s", status.message);
        return KM_SUCCESS;
    }
    for (size_t i = 0; i < list->n_cards; i++)
        examine(doctor, list->cards[i]);
    if (doctor->findings_of_check == 0)
        km_doctor_report(doctor, KM_FINDING_OK, "%zu answered; none has an orphan or lacks a key that its group has",
                         list->n_cards);
    return KM_SUCCESS;
}
