#include "client/kmsctl/offline/card_enrolment.h"

#include "common/base/name.h"
#include "store/cards.h"
#include "worker/backends/cryptech/enrolment.h"

km_status km_card_enrol(km_offline *offline, const char *group, const km_card_id *card) {
    KM_TRY(km_name_check(km_span_of(group), "group"));
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(offline->store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_offline_reload(offline)); // A rewrap may have dropped the wrapping key that was current.

    Pb__WrappedVersion **others = NULL, *enrolment = NULL;
    size_t count = 0;
    KM_TRY(km_store_list_enrolments(offline->store, &arena, &others, &count));
    for (size_t i = 0; i < count; i++)
        if (km_span_equal(km_pb_span(others[i]->version_id), KM_SPAN(card->bytes)) &&
            strcmp(others[i]->group, group) != 0)
            return km_fail(KM_EXISTS, "the card %s is enrolled in the group '%.64s'; run 'kmsctl card remove' first",
                           card->text, others[i]->group);

    KM_TRY(km_enrolment_make(offline->keyring, group, card, &arena, &enrolment));
    KM_TRY(km_store_put_enrolment(offline->store, enrolment));
    KM_TRY(km_offline_audit(offline, "card.enrol", card->text, km_arena_printf(&arena, "group=%s", group)));
    return km_transaction_commit(&change);
}
