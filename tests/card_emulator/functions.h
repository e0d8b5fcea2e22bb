// The emulated card's functions, and the keystore that they share. Each reads its arguments, appends its results and
// returns a km_card_code.
#pragma once

#include "tests/card_emulator/card.h"

typedef uint32_t km_emu_function(km_emu_call *call);

km_emu_function km_emu_load, km_emu_open, km_emu_generate_rsa, km_emu_generate_ec, km_emu_close, km_emu_delete;
km_emu_function km_emu_describe_key, km_emu_get_public_key_len, km_emu_get_public_key;
km_emu_function km_emu_hash_initialize, km_emu_hash_update, km_emu_sign, km_emu_verify;
km_emu_function km_emu_set_attributes, km_emu_get_attributes, km_emu_match;
km_emu_function km_emu_export, km_emu_import;

// Passes on a card's status as KM_TRY does ours.
#define KM_EMU_TRY(call)          \
    do {                          \
        uint32_t tried_ = (call); \
        if (tried_ != KM_CARD_OK) \
            return tried_;        \
    } while (0)

static inline uint32_t km_emu_require(bool condition, km_card_code otherwise) {
    return condition ? KM_CARD_OK : otherwise;
}

static inline uint32_t km_emu_arguments_whole(const km_emu_call *call) {
    return km_emu_require(!call->in.cut_short, KM_CARD_XDR_BUFFER_OVERFLOW);
}

// Whether a result of max_bytes, with its length, would still fit in the reply.
static inline uint32_t km_emu_reply_has_room(const km_emu_call *call, uint64_t max_bytes) {
    return km_emu_require(call->out->len + 4 + max_bytes <= KM_CARD_MAX_MESSAGE_BYTES, KM_CARD_PACKET_OVERFLOW);
}

uint32_t km_emu_require_login(const km_emu_call *call);

// keystore.c

// NULL if the bytes are no RSA or EC key that the card can hold. The key is not yet in the store.
km_emu_key *km_emu_key_parse(km_span der);
void km_emu_key_free(km_emu_key **key);
// Takes *key over, unless the store is full.
uint32_t km_emu_key_add(km_emu_card *card, km_emu_key **key);
void km_emu_key_remove(km_emu_card *card, km_emu_key *key);
km_emu_key *km_emu_key_find(const km_emu_card *card, km_span uuid);
bool km_emu_key_visible(const km_emu_key *key, uint32_t client);
// Stores a key for the caller, and appends its new handle and its uuid to the reply.
uint32_t km_emu_store(km_emu_call *call, km_span der, uint32_t flags);

// NULL if all are taken.
km_emu_handle *km_emu_handle_new(km_emu_card *card);
void km_emu_handle_bind(km_emu_handle *handle, const km_emu_key *key);
km_emu_handle *km_emu_handle_find(km_emu_card *card, uint32_t number);
// The key behind a handle, if both exist and the key has all of those flags.
uint32_t km_emu_use_key(km_emu_card *card, uint32_t number, uint32_t flags, km_emu_key **out);
