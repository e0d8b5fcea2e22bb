// What the control thread does with keys: makes them, lists them, copies them to and from the group's other cards, and
// destroys them.
#pragma once

#include "worker/backends/backend.h"
#include "worker/backends/cryptech/card.h"

KM_RESULT km_card_generate_version(km_card *card, km_keyring *keyring, const km_new_key *wanted, km_material *out);
KM_RESULT km_card_destroy_version(km_card *card, km_keyring *keyring, const km_unwrapped_key *key);
// As the `task` of km_backend.
KM_RESULT km_card_run_task(km_card *card, km_keyring *keyring, uint32_t task, const km_unwrapped_key *key,
                           km_span request, km_buffer *response);
// Finds this card's copy of the key. Any thread may call it. KM_UNAVAILABLE, so that another card is tried.
KM_RESULT km_card_find_version(km_card *card, km_keyring *keyring, const km_unwrapped_key *key, km_card_uuid *out);
