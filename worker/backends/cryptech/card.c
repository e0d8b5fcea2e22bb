#include "worker/backends/cryptech/card.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/crypto/key_der.h"
#include "common/crypto/signature.h"
#include "common/system/process.h"

#define TRANSPORT_LABEL "keymill:1:transport"
// An open handle signs for whoever reaches the card, and is lost for good if this process dies.
#define HANDLE_IDLE_US KM_US_PER_SECOND
enum { FIRST_CLIENT_NUMBER = 0x4B4D0001, TRANSPORT_FLAGS = KM_CARD_FLAG_WRAP_KEYS | KM_CARD_FLAG_TOKEN };

km_card *km_card_new(const km_card_config *config) {
    km_card *card = KM_NEW(km_card);
    card->config = *config;
    card->line = km_card_line_new(config->kind, config->path);
    card->fault = km_fail(KM_UNAVAILABLE, "connecting to the card");
    pthread_mutex_init(&card->lock, NULL);
    pthread_mutex_init(&card->inventory.lock, NULL);
    for (size_t i = 0; i < KM_COUNT(card->threads); i++)
        pthread_mutex_init(&card->threads[i].lock, NULL);
    return card;
}

km_status km_card_health(km_card *card) {
    pthread_mutex_lock(&card->lock);
    km_status fault = card->fault;
    pthread_mutex_unlock(&card->lock);
    return fault;
}

// Only the first cause is kept. It interrupts the calls in flight, and their failures would hide it.
km_status km_card_declare_fault(km_card *card, km_status cause) {
    pthread_mutex_lock(&card->lock);
    if (card->fault.code == KM_OK) {
        card->fault = km_status_as(KM_UNAVAILABLE, cause);
        km_card_line_interrupt(card->line);
    }
    km_status fault = card->fault;
    pthread_mutex_unlock(&card->lock);
    return fault;
}

km_status km_card_end_task(km_card *card, km_status outcome) {
    km_status released = km_session_release(&card->control);
    // KM_DENIED is a login that has gone, and KM_NOT_FOUND a key: the card was restarted or changed behind our back.
    if (outcome.code == KM_UNAVAILABLE || outcome.code == KM_DENIED || outcome.code == KM_NOT_FOUND)
        return km_card_declare_fault(card, outcome);
    if (released.code != KM_OK)
        km_card_declare_fault(card, released);
    return outcome; // The task succeeded or failed as it did, even if a handle is still open.
}

static void disconnect(km_card *card) {
    for (km_signing_thread *thread = card->threads; thread < card->threads + card->config.signing_threads; thread++) {
        pthread_mutex_lock(&thread->lock);
        km_card_client_free(&thread->session.client);
        pthread_mutex_unlock(&thread->lock);
    }
    km_card_client_free(&card->control.client);
}

static KM_RESULT connect_session(km_card *card, uint32_t number, km_card_session *session) {
    KM_TRY(km_card_client_open(card->line, FIRST_CLIENT_NUMBER + number, card->config.timeout_ms, &session->client));
    uint32_t version = 0; // Asked first, so that the PIN goes only to something that answers like a card.
    KM_TRY(km_card_get_version(session->client, &version));
    if (version >> 24 != KM_CARD_RPC_VERSION >> 24)
        return km_fail(KM_UNAVAILABLE, "the card's RPC has version %08x; this driver was written for %08x", version,
                       KM_CARD_RPC_VERSION);

    KM_TRY(km_session_release(session));
    km_status login = km_card_login(session->client, km_span_of(card->config.pin));
    card->pin_refused = login.code == KM_UNAUTHENTICATED;
    if (card->pin_refused)
        return km_fail(KM_UNAVAILABLE, "%s; it is not tried again until the worker restarts", login.message);
    return login;
}

static KM_RESULT connect_sessions(km_card *card) {
    KM_TRY(connect_session(card, 0, &card->control));
    for (uint32_t i = 0; i < card->config.signing_threads; i++) {
        pthread_mutex_lock(&card->threads[i].lock);
        km_status status = connect_session(card, i + 1, &card->threads[i].session);
        pthread_mutex_unlock(&card->threads[i].lock);
        KM_TRY(status);
    }
    return KM_SUCCESS;
}

// Has the card sign with a throwaway key, so that one which answers but signs wrongly stays out.
static KM_RESULT test_signing(km_card_session *session) {
    km_card_key key;
    KM_TRY(km_card_generate_ec(session->client, KM_CARD_P256, KM_CARD_FLAG_SIGN, &key));
    km_session_hold(session, &key);

    km_span result = {0};
    KM_OPENSSL(EVP_PKEY) public_key = NULL;
    KM_TRY(km_card_get_public_key(session->client, key.handle, &result));
    KM_TRY(km_public_key_from_der(result, &public_key));

    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of("ecdsa-p256"), &type));
    uint8_t digest[32];
    km_random(digest, sizeof digest);
    KM_AUTO(km_buffer) signature = {0};
    KM_TRY(km_card_sign(session->client, key.handle, KM_SPAN(digest), &result));
    KM_TRY(km_ecdsa_fixed_to_der(type, result, &signature));
    KM_TRY(km_session_delete_last(session));

    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_pkey(NULL, public_key, NULL);
    if (!context || EVP_PKEY_verify_init(context) <= 0 ||
        EVP_PKEY_verify(context, signature.data, signature.len, digest, sizeof digest) != 1)
        return km_fail(KM_UNAVAILABLE, "the card's test signature does not verify");
    return KM_SUCCESS;
}

static KM_RESULT open_transport_key(km_card *card, km_card_key *out) {
    km_card_client *client = card->control.client;
    km_card_attribute label = {KM_CARD_LABEL, km_span_of(TRANSPORT_LABEL)};
    km_card_search search = {.mask = KM_CARD_ALL_FLAGS, .flags = TRANSPORT_FLAGS, .attribute = label, .page_size = 1};
    km_card_uuid uuid;
    size_t count = 0;
    KM_TRY(km_card_match(client, &search, &uuid, &count));
    if (count == 1)
        return km_session_open(&card->control, &uuid, out);

    km_log(KM_LOG_INFO, "making the card's transport key, which is done once and may take minutes");
    KM_TRY(km_card_generate_rsa(client, card->config.transport_bits, TRANSPORT_FLAGS, out));
    km_session_hold(&card->control, out);
    return km_card_set_attributes(client, out->handle, &label, 1);
}

// Runs at each connection, because the card may have been swapped since the fault.
static KM_RESULT identify(km_card *card) {
    km_card_key key;
    km_span der = {0};
    KM_TRY(open_transport_key(card, &key));
    KM_TRY(km_card_get_public_key(card->control.client, key.handle, &der));
    card->transport_uuid = key.uuid;
    km_buffer_truncate(&card->transport_key, 0);
    km_buffer_append(&card->transport_key, der);
    card->id = km_card_id_of(der);
    return km_session_release(&card->control);
}

static KM_RESULT reconnect(km_card *card) {
    disconnect(card);
    KM_TRY(connect_sessions(card));
    KM_TRY(test_signing(&card->control));
    KM_TRY(identify(card));
    KM_TRY(km_inventory_read(&card->inventory, &card->control));
    km_log(KM_LOG_INFO, "the card is connected", "card", card->config.path, "card_id", card->id.text, "group",
           card->config.group, "keys", KM_LOG_NUMBER(card->inventory.count));
    return KM_SUCCESS;
}

static KM_RESULT close_handles(km_card *card, int64_t unused_since_us) {
    for (km_signing_thread *thread = card->threads; thread < card->threads + card->config.signing_threads; thread++) {
        // A thread that holds its lock is signing, so its handle is in use.
        if (pthread_mutex_trylock(&thread->lock) != 0)
            continue;
        km_status status = thread->used_us <= unused_since_us ? km_session_release(&thread->session) : KM_SUCCESS;
        pthread_mutex_unlock(&thread->lock);
        KM_TRY(status);
    }
    return KM_SUCCESS;
}

static KM_RESULT check(km_card *card) {
    KM_TRY(km_card_check_login(card->control.client));
    return close_handles(card, km_now_us() - HANDLE_IDLE_US);
}

void km_card_probe(km_card *card) {
    if (km_card_health(card).code == KM_OK) {
        km_status status = check(card);
        if (status.code != KM_OK)
            km_card_declare_fault(card, status);
    } else if (!card->pin_refused) {
        km_status status = reconnect(card);
        if (status.code != KM_OK) {
            status.code = KM_UNAVAILABLE;
            disconnect(card); // The card has few logins, and another client may be waiting for these.
        }
        pthread_mutex_lock(&card->lock);
        card->fault = status;
        pthread_mutex_unlock(&card->lock);
    }
}

void km_card_free(km_card **handle) {
    km_card *card = *handle;
    if (!card)
        return;
    km_status closed = km_card_health(card).code == KM_OK ? close_handles(card, INT64_MAX) : KM_SUCCESS;
    if (closed.code != KM_OK)
        km_log(KM_LOG_WARNING, "key handles stay open on the card", "cause",
               km_card_declare_fault(card, closed).message);
    disconnect(card);
    km_card_line_free(&card->line);
    km_buffer_free(&card->transport_key);
    free(card);
    *handle = NULL;
}
