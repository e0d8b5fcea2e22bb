#include "worker/backends/cryptech/session.h"

void km_session_hold(km_card_session *session, const km_card_key *key) {
    if (session->held_count == KM_SESSION_HANDLES)
        km_panic("a session of the card holds more handles than any task needs");
    session->held[session->held_count++] = *key;
}

km_status km_session_open(km_card_session *session, const km_card_uuid *uuid, km_card_key *out) {
    for (size_t i = 0; i < session->held_count; i++) {
        if (memcmp(&session->held[i].uuid, uuid, sizeof *uuid) == 0) {
            *out = session->held[i];
            return KM_SUCCESS;
        }
    }
    KM_TRY(km_card_open(session->client, uuid, out));
    km_session_hold(session, out);
    return KM_SUCCESS;
}

km_status km_session_delete_last(km_card_session *session) {
    KM_TRY(km_card_delete(session->client, session->held[session->held_count - 1].handle));
    session->held_count--;
    return KM_SUCCESS;
}

km_status km_session_release(km_card_session *session) {
    while (session->held_count > 0) {
        km_status closed = km_card_close(session->client, session->held[session->held_count - 1].handle);
        if (closed.code != KM_NOT_FOUND) // A card that has restarted has forgotten it.
            KM_TRY(closed);
        session->held_count--;
    }
    return KM_SUCCESS;
}
