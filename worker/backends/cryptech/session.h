// A client of the card, and the key handles that it holds. The list outlasts the connection: the card never frees a
// handle by itself, so those that a fault left open are closed when the card is back.
#pragma once

#include "worker/drivers/cryptech/driver.h"

enum { KM_SESSION_HANDLES = 2 };

// Start with {0}.
typedef struct {
    km_card_client *client; // NULL while it is not connected.
    km_card_key held[KM_SESSION_HANDLES];
    size_t held_count;
} km_card_session;

// Notes the handle that a call of the driver has just given.
void km_session_hold(km_card_session *session, const km_card_key *key);
// Opens the key and holds its handle, unless it holds it already.
KM_RESULT km_session_open(km_card_session *session, const km_card_uuid *uuid, km_card_key *out);
// Deletes the key whose handle it took last.
KM_RESULT km_session_delete_last(km_card_session *session);
// Closes every handle.
KM_RESULT km_session_release(km_card_session *session);
