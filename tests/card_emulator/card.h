// An emulated Cryptech Alpha: what it holds, and its answer to each message. It does no I/O but for its state file,
// and takes no time; server.c and timing.c add those. One thread runs it all.
#pragma once

#include "common/crypto/openssl.h"
#include "worker/drivers/cryptech/protocol.h"
#include "worker/drivers/cryptech/xdr.h"

enum { KM_EMU_TOKEN_KEYS = 2047, KM_EMU_VOLATILE_KEYS = 4352, KM_EMU_KEY_BLOCK_BYTES = 8192, KM_EMU_HASHES = 32 };

typedef struct km_emu_key {
    km_card_uuid uuid;
    uint32_t type, curve, flags;
    uint32_t owner; // The client that made it, which matters for a volatile key.
    km_buffer der;
    km_buffer attributes; // Each as on the wire: its type, then its value.
    EVP_PKEY *pkey;
    struct km_emu_key *next;
} km_emu_key;

// A handle outlives its key, so it has its own copy of what the getters report.
typedef struct {
    uint32_t number; // 0 if the slot is free.
    km_card_uuid uuid;
    uint32_t type, curve, flags;
} km_emu_handle;

// Start with {0}, and set the first two.
typedef struct {
    km_span pin;            // User 1's. The other users have none.
    const char *state_path; // NULL forgets every key at the end.
    km_emu_key *keys;       // In the order of their uuids.
    struct {
        uint32_t client, user; // User 0 is a free slot.
    } logins[KM_CARD_LOGINS];
    km_emu_handle handles[KM_CARD_HANDLES];
    struct {
        uint32_t number;
        EVP_MD_CTX *context;
    } hashes[KM_EMU_HASHES];
    uint32_t handles_made, hashes_made;
    uint64_t signatures, wrong_pins;
} km_emu_card;

// One request, as its function sees it.
typedef struct {
    km_emu_card *card;
    uint32_t function, client;
    km_xdr in;
    km_buffer *out;    // The reply. Results are appended, and dropped unless the function succeeds.
    uint32_t code;     // The reply's status.
    unsigned rsa_bits; // Set by an RSA signature, which the timing model then holds back.
} km_emu_call;

// Puts the reply in the empty buffer `reply`, or leaves it empty for a message that gets none.
km_emu_call km_emu_answer(km_emu_card *card, km_span request, km_buffer *reply);
void km_emu_log_out(km_emu_card *card, uint32_t client);
// As a power cut does: token keys stay, and all else goes.
void km_emu_restart(km_emu_card *card);
void km_emu_card_free(km_emu_card *card);
