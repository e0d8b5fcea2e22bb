// The backend for a Cryptech Alpha. docs/cryptech.md describes it.
#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "worker/backends/cryptech/key_types.h"
#include "worker/backends/cryptech/tasks.h"

typedef struct {
    km_card *card;
    unsigned fixed_calls; // 0 leaves it to the key's size.

    // A ticket lock that admits several threads at once: they reach the card in the order in which they came.
    pthread_mutex_t lock; // Guards the counts below.
    pthread_cond_t changed;
    uint64_t next_ticket; // The ticket that the next thread to come takes.
    uint64_t admitted;    // The ticket that is next to be admitted.
    unsigned in_flight;
} cryptech_backend;

// There is no default path: the card that happens to be at the usual one may be someone else's.
static const km_option options[] = {
    {"card-socket", KM_OPTION_TEXT, "PATH", .help = "cryptech: the RPC socket of cryptech_muxd."},
    {"card-device", KM_OPTION_TEXT, "PATH",
     .help = "cryptech: the card's RPC serial port, if there is no such daemon."},
    {"card-pin", KM_OPTION_TEXT, .help = "cryptech: the PIN of the card's user.", .secret = true},
    {"card-calls", KM_OPTION_NUMBER, "N", .min = 1, .max = KM_MAX_SIGNING_THREADS,
     .help = "cryptech: signatures in flight on the card (default: 2, and 3 for RSA-4096)."},
    {"card-timeout", KM_OPTION_DURATION, "TIME", "10s", .min = 100, .max = KM_MAX_TIMEOUT_MS,
     .help = "cryptech: how long the card may take over a call before it counts as hung."},
    {"card-transport-bits", KM_OPTION_NUMBER, "N", "4096", .min = 2048, .max = KM_CARD_MAX_RSA_BITS,
     .help = "cryptech: the size of the RSA key that a new card makes, to receive copies of keys with."},
    {0},
};

static KM_RESULT open_cryptech(const km_backend_config *config, km_backend_info *info, void **out) {
    const char *socket_path = km_options_text(config->options, "card-socket");
    const char *device_path = km_options_text(config->options, "card-device");
    const char *pin = km_options_text(config->options, "card-pin");
    if (!socket_path == !device_path)
        return km_fail(KM_INVALID, "the cryptech backend needs either --card-socket or --card-device");
    if (!pin)
        return km_fail(KM_INVALID, "the cryptech backend needs the card's PIN: give --card-pin-file");

    cryptech_backend *self = KM_NEW(cryptech_backend);
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    self->fixed_calls = (unsigned)km_options_number(config->options, "card-calls");
    info->threads = self->fixed_calls ? self->fixed_calls : KM_CARD_MOST_CALLS;
    self->card = km_card_new(
        &(km_card_config){.kind = socket_path ? KM_CARD_SOCKET : KM_CARD_SERIAL,
                          .path = socket_path ? socket_path : device_path,
                          .pin = pin,
                          .group = config->group,
                          .timeout_ms = km_options_number(config->options, "card-timeout"),
                          .signing_threads = info->threads,
                          .transport_bits = (uint32_t)km_options_number(config->options, "card-transport-bits")});
    snprintf(info->card, sizeof info->card, "%s", self->card->config.path);

    // A frame has one job, and few frames wait here, because a job that waits in the coordinator can still go to
    // another card.
    for (size_t i = 0; i < KM_COST_CLASSES; i++) {
        info->windows[i].frames = i == KM_COST_ASYMMETRIC ? info->threads : 1;
        info->windows[i].jobs_per_frame = 1;
    }
    *out = self;
    return KM_SUCCESS;
}

static void close_cryptech(void *state) {
    cryptech_backend *self = state;
    km_card_free(&self->card);
    free(self);
}

static km_card *card_of(const km_backend_thread *thread) {
    return ((cryptech_backend *)thread->state)->card;
}

static unsigned abilities(void *state, const km_key_type *type) {
    (void)state;
    const km_card_key_type *row = NULL;
    return km_card_key_type_find(type, &row).code == KM_OK ? KM_CAN_SIGN : 0;
}

static void wait_for_turn(cryptech_backend *self, const km_card_key_type *row) {
    unsigned limit = self->fixed_calls ? self->fixed_calls : row->calls;
    pthread_mutex_lock(&self->lock);
    uint64_t ticket = self->next_ticket++;
    while (ticket != self->admitted || self->in_flight >= limit)
        pthread_cond_wait(&self->changed, &self->lock);
    self->admitted++;
    self->in_flight++;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static void end_turn(cryptech_backend *self) {
    pthread_mutex_lock(&self->lock);
    self->in_flight--;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

// A thread keeps the handle of the key that it used last, and no other.
static KM_RESULT sign_in_session(km_card_session *session, const km_card_uuid *uuid, km_span input, km_buffer *out) {
    if (session->held_count > 0 && memcmp(&session->held[0].uuid, uuid, sizeof *uuid) != 0)
        KM_TRY(km_session_release(session));
    km_card_key key;
    km_span signature = {0};
    KM_TRY(km_session_open(session, uuid, &key));
    KM_TRY(km_card_sign(session->client, key.handle, input, &signature));
    km_buffer_append(out, signature);
    return KM_SUCCESS;
}

// The worker has checked all that the caller gave, so whatever goes wrong here is the card's fault.
static KM_RESULT sign_on_thread(km_card *card, km_signing_thread *thread, const km_card_uuid *uuid, km_span input,
                                km_buffer *out) {
    pthread_mutex_lock(&thread->lock);
    km_status status = km_card_health(card);
    if (status.code == KM_OK) {
        status = sign_in_session(&thread->session, uuid, input, out);
        if (status.code != KM_OK)
            status = km_card_declare_fault(card, status);
    }
    thread->used_us = km_now_us();
    pthread_mutex_unlock(&thread->lock);
    return status;
}

static KM_RESULT sign(const km_backend_thread *thread, km_unwrapped_key *key, const km_signature_scheme *scheme,
                      km_span digest, km_buffer *out) {
    if (scheme->pss)
        return km_fail(KM_UNSUPPORTED, "a Cryptech card cannot sign with RSA-PSS; ask for the padding pkcs1v15");
    km_card *card = card_of(thread);
    km_card_uuid uuid;
    KM_TRY(km_card_health(card));
    KM_TRY(km_card_find_version(card, thread->keyring, key, &uuid));

    const km_card_key_type *row = NULL;
    KM_TRY(km_card_key_type_find(key->type, &row));
    KM_AUTO(km_buffer) input = {0};
    KM_TRY(row->encode_digest(key->type, scheme->hash, digest, &input));

    wait_for_turn(thread->state, row);
    km_status status = sign_on_thread(card, &card->threads[thread->index], &uuid, km_buffer_span(&input), out);
    end_turn(thread->state);
    return status;
}

static KM_RESULT distrust(const km_backend_thread *thread, km_status why) {
    return km_card_declare_fault(card_of(thread), why);
}

static void probe(const km_backend_thread *thread) {
    km_card_probe(card_of(thread));
}

static KM_RESULT health(void *state) {
    return km_card_health(((cryptech_backend *)state)->card);
}

static KM_RESULT generate(const km_backend_thread *thread, const km_new_key *wanted, km_material *out) {
    return km_card_generate_version(card_of(thread), thread->keyring, wanted, out);
}

static KM_RESULT destroy(const km_backend_thread *thread, km_unwrapped_key *key) {
    return km_card_destroy_version(card_of(thread), thread->keyring, key);
}

static KM_RESULT task(const km_backend_thread *thread, uint32_t number, km_unwrapped_key *key, km_span request,
                      km_buffer *response) {
    return km_card_run_task(card_of(thread), thread->keyring, number, key, request, response);
}

const km_backend km_cryptech_backend = {
    .name = KM_CRYPTECH_BACKEND,
    .options = options,
    .is_hsm = true,
    .opens_devices = true,
    .open = open_cryptech,
    .close = close_cryptech,
    .abilities = abilities,
    .probe = probe,
    .health = health,
    .distrust = distrust,
    .generate = generate,
    .destroy = destroy,
    .sign = sign,
    .task = task,
};
