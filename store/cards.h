// Which cards are enrolled, and which of the keys on HSMs the database knows. Results live in the caller's arena.
#pragma once

#include "common/crypto/card_id.h"
#include "store/transaction.h"

enum { KM_MAX_ENROLMENTS = 1024 };

// An enrolment is a wrap whose version_id is the card's id. Both need an open change. A card is in one group at most.
KM_RESULT km_store_put_enrolment(km_store *store, const Pb__WrappedVersion *enrolment);
KM_RESULT km_store_delete_enrolment(km_store *store, const km_card_id *card);
// In the order of their ids.
KM_RESULT km_store_list_enrolments(km_store *store, km_arena *arena, Pb__WrappedVersion ***out, size_t *count);

typedef struct {
    Pb__WrappedVersion *version;
    const char *public_key_pem;
} km_known_version;

// `ids` is version ids, one after another. Gives those that exist, in the order of their ids. Trimmed versions and
// those of deleted keys exist until they are destroyed.
KM_RESULT km_store_find_versions(km_store *store, km_span ids, km_arena *arena, km_known_version **out, size_t *count);
