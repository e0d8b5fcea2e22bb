#include "bench/experiments/alpha_load.h"

#include <stdlib.h>

#include "bench/process/interrupt.h"
#include "common/base/arena.h"
#include "common/base/thread.h"
#include "common/crypto/key_der.h"
#include "common/crypto/signature.h"
#include "common/system/process.h"

#define PIN "emulated"
enum { TIMEOUT_MS = 60000, CONNECT_PAUSE_US = 10000 };

typedef struct {
    km_alpha_load *load;
    km_card_client *client;
    km_card_key key;
    pthread_t thread;
    double rate;
    km_status status;
} signer;

struct km_alpha_load {
    const km_alpha_key *key;
    km_child emulator;
    km_card_line *line;
    signer signers[KM_ALPHA_MAX_CLIENTS];
    size_t count, running;
    int64_t duration_us;
    atomic_size_t being_timed;
};

km_status km_alpha_key_make(unsigned bits, km_alpha_key *out) {
    uint8_t digest[32];
    km_random(digest, sizeof digest);
    KM_TRY(km_digest_info(km_hash_type_by_id(0), KM_SPAN(digest), &out->input));
    KM_OPENSSL(EVP_PKEY) pair = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)bits);
    KM_OPENSSL(EVP_PKEY_CTX) context = pair ? EVP_PKEY_CTX_new_from_pkey(NULL, pair, NULL) : NULL;
    size_t len = bits / 8;
    if (!context || EVP_PKEY_sign_init(context) <= 0 ||
        EVP_PKEY_sign(context, km_buffer_reserve(&out->signature, len), &len, out->input.data, out->input.len) <= 0)
        return km_fail_openssl("make an RSA key and sign with it");
    out->signature.len = len;
    return km_private_key_to_der(pair, &out->der);
}

void km_alpha_key_free(km_alpha_key *key) {
    km_buffer_free(&key->der);
    km_buffer_free(&key->input);
    km_buffer_free(&key->signature);
}

static KM_RESULT connect_signer(km_alpha_load *load, signer *one, const char *log_path) {
    uint32_t number = (uint32_t)(one - load->signers) + 1;
    int64_t deadline_us = km_now_us() + TIMEOUT_MS * KM_US_PER_MS;
    while (km_card_client_open(load->line, number, TIMEOUT_MS, &one->client).code != KM_OK) {
        if (!km_child_running(&load->emulator) || km_now_us() > deadline_us)
            return km_child_failure("the card emulator", log_path);
        KM_TRY(km_pause(CONNECT_PAUSE_US));
    }
    one->load = load;
    KM_TRY(km_card_login(one->client, km_span_of(PIN)));
    return km_card_load(one->client, km_buffer_span(&load->key->der), KM_CARD_FLAG_SIGN, &one->key);
}

km_status km_alpha_load_open(const char *folder, const char *blinding, const km_alpha_key *key, size_t clients,
                             km_alpha_load **out) {
    km_alpha_load *load = KM_NEW(km_alpha_load);
    *out = load;
    load->key = key;
    load->count = clients;
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) program = {0};
    const char *socket_path = km_arena_printf(&arena, "%s/%s-%zu-%zu", folder, blinding, key->signature.len, clients);
    km_child_spec spec = {.words = KM_WORDS(km_program_sibling("keymill-card-emulator", &program), "--socket",
                                            socket_path, "--multiplexer", "--blinding", blinding),
                          .variables = KM_WORDS("KEYMILL_PIN=" PIN),
                          .log_path = km_arena_printf(&arena, "%s.log", socket_path)};
    KM_TRY(km_child_start(&spec, &load->emulator));
    load->line = km_card_line_new(KM_CARD_SOCKET, socket_path);
    for (size_t i = 0; i < clients; i++)
        KM_TRY(connect_signer(load, &load->signers[i], spec.log_path));
    return KM_SUCCESS;
}

static KM_RESULT sign(signer *one) {
    const km_alpha_key *key = one->load->key;
    km_span signature = {0};
    KM_TRY(km_interrupt_check());
    KM_TRY(km_card_sign(one->client, one->key.handle, km_buffer_span(&key->input), &signature));
    if (!km_span_equal(signature, km_buffer_span(&key->signature)))
        return km_fail(KM_DATA_LOSS, "the card's signature is not OpenSSL's");
    return KM_SUCCESS;
}

// From one reply to a later one, so that no signature is counted in part.
static KM_RESULT time_signatures(signer *one) {
    KM_TRY(sign(one));
    int64_t start_us = km_now_us(), elapsed_us = 0;
    for (unsigned count = 1; elapsed_us < one->load->duration_us; count++) {
        KM_TRY(sign(one));
        elapsed_us = km_now_us() - start_us;
        one->rate = count * 1e6 / (double)elapsed_us;
    }
    return KM_SUCCESS;
}

static void *run_signer(void *argument) {
    signer *one = argument;
    one->status = time_signatures(one);
    one->load->being_timed--;
    // It goes on signing, so that the signers that are still being timed compete with the same load to the end.
    while (one->load->being_timed > 0 && one->status.code == KM_OK)
        one->status = sign(one);
    return NULL;
}

km_status km_alpha_load_start(km_alpha_load *load, int64_t duration_us) {
    load->duration_us = duration_us;
    load->being_timed = load->count;
    for (; load->running < load->count; load->running++) {
        signer *one = &load->signers[load->running];
        km_status status = km_thread_start("signer", run_signer, one, &one->thread);
        if (status.code != KM_OK) {
            load->being_timed -= load->count - load->running;
            return status;
        }
    }
    return KM_SUCCESS;
}

static void join(km_alpha_load *load) {
    while (load->running > 0)
        pthread_join(load->signers[--load->running].thread, NULL);
}

km_status km_alpha_load_finish(km_alpha_load *load, double *signatures_per_second) {
    join(load);
    *signatures_per_second = 0;
    for (size_t i = 0; i < load->count; i++) {
        KM_TRY(load->signers[i].status);
        *signatures_per_second += load->signers[i].rate;
    }
    return KM_SUCCESS;
}

void km_alpha_load_free(km_alpha_load **handle) {
    km_alpha_load *load = *handle;
    if (!load)
        return;
    // The emulator goes first. That ends the calls in flight, and its key handles need no closing.
    km_child_free(&load->emulator);
    join(load);
    for (size_t i = 0; i < load->count; i++)
        km_card_client_free(&load->signers[i].client);
    km_card_line_free(&load->line);
    free(load);
    *handle = NULL;
}
