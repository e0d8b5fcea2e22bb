// The card that a worker owns: its sessions, its health, and how it comes back after a fault.
//
// Each signing thread has a session, and the control thread has one for all else. Any thread may declare a fault. That
// ends the calls in flight, and threads leave the card alone until the control thread's probe has reconnected them all.
#pragma once

#include "common/crypto/card_id.h"
#include "worker/backends/cryptech/inventory.h"

// The control thread needs a login too, and one is left for the card's other tools.
enum { KM_MAX_SIGNING_THREADS = KM_CARD_LOGINS - 2 };

typedef struct {
    pthread_mutex_t lock; // The thread holds it while it signs, and the probe while it closes handles or reconnects.
    km_card_session session;
    int64_t used_us;
} km_signing_thread;

// It borrows its strings.
typedef struct {
    km_card_line_kind kind;
    const char *path, *pin, *group;
    int64_t timeout_ms;
    unsigned signing_threads;
    uint32_t transport_bits;
} km_card_config;

typedef struct {
    km_card_config config;
    km_card_line *line;
    km_inventory inventory;
    km_signing_thread threads[KM_MAX_SIGNING_THREADS];

    // Only the control thread uses these.
    km_card_session control;
    km_card_uuid transport_uuid; // The RSA key, made on the card, that copies for it are wrapped with.
    km_buffer transport_key;     // Its public half.
    km_card_id id;
    bool pin_refused;

    pthread_mutex_t lock; // For the fault.
    km_status fault;
} km_card;

// It starts with a fault, which the first probe that reaches the card clears.
km_card *km_card_new(const km_card_config *config) __attribute__((returns_nonnull));
void km_card_free(km_card **card);

KM_RESULT km_card_health(km_card *card);
// Takes the card out of service, and returns the cause as KM_UNAVAILABLE, so that the job goes to another card.
km_status km_card_declare_fault(km_card *card, km_status cause);
// For the control thread, about once a second. It checks a healthy card, and tries to bring a faulty one back.
void km_card_probe(km_card *card);
// Ends a task of the control thread: closes its handles, and declares a fault if the outcome is the card's.
KM_RESULT km_card_end_task(km_card *card, km_status outcome);
