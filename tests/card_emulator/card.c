#include "tests/card_emulator/card.h"

#include "common/system/process.h"
#include "tests/card_emulator/functions.h"

enum { HEADER_BYTES = 8 };

static uint32_t user_of(const km_emu_card *card, uint32_t client) {
    for (size_t i = 0; i < KM_COUNT(card->logins); i++)
        if (card->logins[i].user && card->logins[i].client == client)
            return card->logins[i].user;
    return 0;
}

uint32_t km_emu_require_login(const km_emu_call *call) {
    return km_emu_require(user_of(call->card, call->client) == KM_CARD_USER_NORMAL, KM_CARD_FORBIDDEN);
}

// Its volatile keys go. Its handles stay.
void km_emu_log_out(km_emu_card *card, uint32_t client) {
    for (size_t i = 0; i < KM_COUNT(card->logins); i++)
        if (card->logins[i].client == client)
            card->logins[i].user = 0;
    for (km_emu_key *key = card->keys, *next = NULL; key && client != 0; key = next) {
        next = key->next;
        if (!(key->flags & KM_CARD_FLAG_TOKEN) && key->owner == client)
            km_emu_key_remove(card, key);
    }
}

static uint32_t get_version(km_emu_call *call) {
    km_buffer_append_u32(call->out, KM_CARD_RPC_VERSION);
    return KM_CARD_OK;
}

static uint32_t get_random(km_emu_call *call) {
    uint8_t bytes[KM_CARD_MAX_RANDOM_BYTES];
    uint32_t len = km_xdr_number(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_reply_has_room(call, len));
    km_random(bytes, len);
    km_xdr_put_bytes(call->out, (km_span){bytes, len});
    return KM_CARD_OK;
}

static bool is_user(uint32_t user) {
    return user >= KM_CARD_USER_NORMAL && user <= KM_CARD_USER_WHEEL;
}

static uint32_t login(km_emu_call *call) {
    km_emu_card *card = call->card;
    uint32_t user = km_xdr_number(&call->in);
    km_span pin = km_xdr_bytes(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    if (!is_user(user) || pin.len < KM_CARD_MIN_PIN_BYTES || pin.len > KM_CARD_MAX_PIN_BYTES)
        return KM_CARD_BAD_ARGUMENTS;
    if (user != KM_CARD_USER_NORMAL || !km_span_equal(pin, card->pin)) {
        card->wrong_pins++;
        return KM_CARD_PIN_INCORRECT;
    }
    for (size_t i = 0; i < KM_COUNT(card->logins) && !user_of(card, call->client); i++) {
        if (!card->logins[i].user) {
            card->logins[i].client = call->client;
            card->logins[i].user = user;
        }
    }
    return km_emu_require(user_of(card, call->client) != 0, KM_CARD_NO_CLIENT_SLOTS);
}

static uint32_t logout(km_emu_call *call) {
    km_emu_log_out(call->card, call->client);
    return KM_CARD_OK;
}

static uint32_t logout_all(km_emu_call *call) {
    for (size_t i = 0; i < KM_COUNT(call->card->logins); i++)
        if (call->card->logins[i].user)
            km_emu_log_out(call->card, call->card->logins[i].client);
    return KM_CARD_OK;
}

static uint32_t is_logged_in(km_emu_call *call) {
    uint32_t user = km_xdr_number(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_require(is_user(user), KM_CARD_BAD_ARGUMENTS));
    return km_emu_require(user_of(call->card, call->client) == user, KM_CARD_FORBIDDEN);
}

// The functions of which there is a recording. The card's others (set_pin, four more on hashes, and hash-based keys)
// are answered as if it had none.
static km_emu_function *const functions[KM_CARD_FUNCTIONS] = {
    [KM_CARD_GET_VERSION] = get_version,
    [KM_CARD_GET_RANDOM] = get_random,
    [KM_CARD_LOGIN] = login,
    [KM_CARD_LOGOUT] = logout,
    [KM_CARD_LOGOUT_ALL] = logout_all,
    [KM_CARD_IS_LOGGED_IN] = is_logged_in,
    [KM_CARD_HASH_INITIALIZE] = km_emu_hash_initialize,
    [KM_CARD_HASH_UPDATE] = km_emu_hash_update,
    [KM_CARD_LOAD] = km_emu_load,
    [KM_CARD_OPEN] = km_emu_open,
    [KM_CARD_GENERATE_RSA] = km_emu_generate_rsa,
    [KM_CARD_GENERATE_EC] = km_emu_generate_ec,
    [KM_CARD_CLOSE] = km_emu_close,
    [KM_CARD_DELETE] = km_emu_delete,
    [KM_CARD_GET_KEY_TYPE] = km_emu_describe_key,
    [KM_CARD_GET_KEY_FLAGS] = km_emu_describe_key,
    [KM_CARD_GET_KEY_CURVE] = km_emu_describe_key,
    [KM_CARD_GET_PUBLIC_KEY_LEN] = km_emu_get_public_key_len,
    [KM_CARD_GET_PUBLIC_KEY] = km_emu_get_public_key,
    [KM_CARD_SIGN] = km_emu_sign,
    [KM_CARD_VERIFY] = km_emu_verify,
    [KM_CARD_MATCH] = km_emu_match,
    [KM_CARD_SET_ATTRIBUTES] = km_emu_set_attributes,
    [KM_CARD_GET_ATTRIBUTES] = km_emu_get_attributes,
    [KM_CARD_EXPORT] = km_emu_export,
    [KM_CARD_IMPORT] = km_emu_import,
};

km_emu_call km_emu_answer(km_emu_card *card, km_span request, km_buffer *reply) {
    km_emu_call call = {.card = card, .in = {.rest = request}, .out = reply};
    call.function = km_xdr_number(&call.in);
    call.client = km_xdr_number(&call.in);
    if (call.in.cut_short)
        return call;
    km_buffer_append(reply, (km_span){request.data, HEADER_BYTES});
    km_buffer_append_u32(reply, KM_CARD_OK);
    km_emu_function *function = call.function < KM_COUNT(functions) ? functions[call.function] : NULL;
    call.code = function ? function(&call) : KM_CARD_BAD_FUNCTION;
    if (call.code != KM_CARD_OK) {
        km_buffer_truncate(reply, HEADER_BYTES);
        km_buffer_append_u32(reply, call.code);
    }
    return call;
}

void km_emu_restart(km_emu_card *card) {
    for (km_emu_key *key = card->keys, *next = NULL; key; key = next) {
        next = key->next;
        if (!(key->flags & KM_CARD_FLAG_TOKEN))
            km_emu_key_remove(card, key);
    }
    for (size_t i = 0; i < KM_COUNT(card->hashes); i++)
        EVP_MD_CTX_free(card->hashes[i].context);
    *card = (km_emu_card){.pin = card->pin,
                          .state_path = card->state_path,
                          .keys = card->keys,
                          .signatures = card->signatures,
                          .wrong_pins = card->wrong_pins};
}

void km_emu_card_free(km_emu_card *card) {
    km_emu_restart(card);
    while (card->keys)
        km_emu_key_remove(card, card->keys);
}
