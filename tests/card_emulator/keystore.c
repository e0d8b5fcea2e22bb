// The emulated card's keys, and its table of handles.
#include <stdlib.h>
#include <utlist.h>

#include "common/crypto/key_der.h"
#include "common/system/process.h"
#include "tests/card_emulator/functions.h"
#include "tests/card_emulator/state_file.h"

static uint32_t curve_of(const EVP_PKEY *pkey) {
    const km_key_type *type = km_key_type_of(pkey);
    if (!type || !type->curve)
        return 0;
    return type->bits == 256 ? KM_CARD_P256 : type->bits == 384 ? KM_CARD_P384 : KM_CARD_P521;
}

km_emu_key *km_emu_key_parse(km_span der) {
    KM_AUTO_PTR(km_emu_key) key = KM_NEW(km_emu_key);
    bool is_private = km_private_key_from_der(der, &key->pkey).code == KM_OK;
    if (!is_private && km_public_key_from_der(der, &key->pkey).code != KM_OK)
        return NULL;
    key->curve = curve_of(key->pkey);
    if (key->curve)
        key->type = is_private ? KM_CARD_EC_PRIVATE : KM_CARD_EC_PUBLIC;
    else if (EVP_PKEY_is_a(key->pkey, "RSA") && EVP_PKEY_get_bits(key->pkey) <= KM_CARD_MAX_RSA_BITS)
        key->type = is_private ? KM_CARD_RSA_PRIVATE : KM_CARD_RSA_PUBLIC;
    else
        return NULL;
    km_buffer_append(&key->der, der);
    km_emu_key *parsed = key;
    key = NULL;
    return parsed;
}

void km_emu_key_free(km_emu_key **key) {
    if (!*key)
        return;
    km_buffer_free(&(*key)->der);
    km_buffer_free(&(*key)->attributes);
    EVP_PKEY_free((*key)->pkey);
    free(*key);
    *key = NULL;
}

uint32_t km_emu_key_add(km_emu_card *card, km_emu_key **key) {
    uint32_t token = (*key)->flags & KM_CARD_FLAG_TOKEN;
    size_t alike = 0;
    km_emu_key **place = &card->keys;
    for (km_emu_key *other = card->keys; other; other = other->next) {
        alike += (other->flags & KM_CARD_FLAG_TOKEN) == token;
        if (memcmp(&other->uuid, &(*key)->uuid, sizeof other->uuid) < 0)
            place = &other->next;
    }
    if (alike >= (token ? KM_EMU_TOKEN_KEYS : KM_EMU_VOLATILE_KEYS))
        return KM_CARD_NO_KEY_INDEX_SLOTS;
    (*key)->next = *place;
    *place = *key;
    *key = NULL;
    return KM_CARD_OK;
}

void km_emu_key_remove(km_emu_card *card, km_emu_key *key) {
    LL_DELETE(card->keys, key);
    km_emu_key_free(&key);
}

km_emu_key *km_emu_key_find(const km_emu_card *card, km_span uuid) {
    km_emu_key *key = card->keys;
    while (key && !km_span_equal(KM_SPAN(key->uuid.bytes), uuid))
        key = key->next;
    return key;
}

bool km_emu_key_visible(const km_emu_key *key, uint32_t client) {
    return (key->flags & KM_CARD_FLAG_TOKEN) || key->owner == client;
}

uint32_t km_emu_store(km_emu_call *call, km_span der, uint32_t flags) {
    KM_AUTO_PTR(km_emu_key) owned = km_emu_key_parse(der);
    if (!owned)
        return KM_CARD_ASN1_PARSE_FAILED;
    km_emu_handle *handle = km_emu_handle_new(call->card);
    if (!handle)
        return KM_CARD_NO_KEY_SLOTS;
    km_emu_key *key = owned;
    key->flags = flags;
    key->owner = call->client;
    km_random(key->uuid.bytes, sizeof key->uuid.bytes);
    key->uuid.bytes[6] = (key->uuid.bytes[6] & 0x0F) | 0x40; // Version 4 of RFC 4122.
    key->uuid.bytes[8] = (key->uuid.bytes[8] & 0x3F) | 0x80;
    KM_EMU_TRY(km_emu_key_add(call->card, &owned)); // A full store loses the handle, as on the card.
    km_emu_handle_bind(handle, key);
    km_buffer_append_u32(call->out, handle->number);
    km_xdr_put_bytes(call->out, KM_SPAN(key->uuid.bytes));
    return flags & KM_CARD_FLAG_TOKEN ? km_emu_state_save(call->card) : KM_CARD_OK;
}

// A handle is a counter in bits 16 to 30 and its slot below. The counter moves on even if no slot is free.
km_emu_handle *km_emu_handle_new(km_emu_card *card) {
    card->handles_made = card->handles_made % 0x7FFF + 1;
    for (uint32_t slot = 0; slot < KM_COUNT(card->handles); slot++) {
        if (card->handles[slot].number == 0) {
            card->handles[slot] = (km_emu_handle){.number = card->handles_made << 16 | slot};
            return &card->handles[slot];
        }
    }
    return NULL;
}

void km_emu_handle_bind(km_emu_handle *handle, const km_emu_key *key) {
    uint32_t token_bit = key->flags & KM_CARD_FLAG_TOKEN ? UINT32_C(1) << 31 : 0;
    *handle = (km_emu_handle){handle->number | token_bit, key->uuid, key->type, key->curve, key->flags};
}

km_emu_handle *km_emu_handle_find(km_emu_card *card, uint32_t number) {
    uint32_t slot = number & 0xFFFF;
    return number && slot < KM_COUNT(card->handles) && card->handles[slot].number == number ? &card->handles[slot]
                                                                                            : NULL;
}

uint32_t km_emu_use_key(km_emu_card *card, uint32_t number, uint32_t flags, km_emu_key **out) {
    const km_emu_handle *handle = km_emu_handle_find(card, number);
    *out = handle ? km_emu_key_find(card, KM_SPAN(handle->uuid.bytes)) : NULL;
    if (!*out)
        return KM_CARD_KEY_NOT_FOUND;
    return km_emu_require(((*out)->flags & flags) == flags, KM_CARD_FORBIDDEN);
}
