// Making, opening, describing and deleting keys.
#include "common/crypto/key_der.h"
#include "tests/card_emulator/functions.h"
#include "tests/card_emulator/state_file.h"

// Reads the flags, which are the last argument of each function that makes a key, and checks that it may.
static uint32_t read_flags(km_emu_call *call, uint32_t *flags) {
    *flags = km_xdr_number(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_require(*flags <= KM_CARD_ALL_FLAGS, KM_CARD_BAD_ARGUMENTS));
    return km_emu_require_login(call);
}

uint32_t km_emu_load(km_emu_call *call) {
    km_xdr_number(&call->in); // The session, here and below.
    km_span der = km_xdr_bytes(&call->in);
    uint32_t flags = 0;
    KM_EMU_TRY(read_flags(call, &flags));
    return km_emu_store(call, der, flags);
}

static uint32_t store_generated(km_emu_call *call, const EVP_PKEY *pkey, uint32_t flags) {
    KM_AUTO(km_buffer) der = {0};
    if (!pkey || km_private_key_to_der(pkey, &der).code != KM_OK)
        return KM_CARD_CSPRNG_BROKEN;
    return km_emu_store(call, km_buffer_span(&der), flags);
}

uint32_t km_emu_generate_rsa(km_emu_call *call) {
    static const uint8_t only_exponent[] = {1, 0, 1};
    km_xdr_number(&call->in);
    uint32_t bits = km_xdr_number(&call->in), flags = 0;
    km_span exponent = km_xdr_bytes(&call->in);
    KM_EMU_TRY(read_flags(call, &flags));
    if (bits < KM_CARD_MIN_RSA_BITS || bits > KM_CARD_MAX_RSA_BITS || !km_span_equal(exponent, KM_SPAN(only_exponent)))
        return km_emu_handle_new(call->card) ? KM_CARD_UNSUPPORTED_KEY : KM_CARD_NO_KEY_SLOTS; // It loses that handle.
    KM_OPENSSL(EVP_PKEY) pkey = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)bits);
    return store_generated(call, pkey, flags);
}

uint32_t km_emu_generate_ec(km_emu_call *call) {
    static const char *const curves[] = {[KM_CARD_P256] = "P-256", [KM_CARD_P384] = "P-384", [KM_CARD_P521] = "P-521"};
    km_xdr_number(&call->in);
    uint32_t curve = km_xdr_number(&call->in), flags = 0;
    KM_EMU_TRY(read_flags(call, &flags));
    if (curve < KM_CARD_P256 || curve > KM_CARD_P521)
        return KM_CARD_BAD_ARGUMENTS;
    KM_OPENSSL(EVP_PKEY) pkey = EVP_PKEY_Q_keygen(NULL, NULL, "EC", curves[curve]);
    return store_generated(call, pkey, flags);
}

uint32_t km_emu_open(km_emu_call *call) {
    km_xdr_number(&call->in);
    km_span uuid = km_xdr_bytes(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_require(uuid.len == KM_CARD_UUID_BYTES, KM_CARD_KEY_NAME_TOO_LONG));
    KM_EMU_TRY(km_emu_require_login(call));
    km_emu_handle *handle = km_emu_handle_new(call->card);
    if (!handle)
        return KM_CARD_NO_KEY_SLOTS;
    const km_emu_key *key = km_emu_key_find(call->card, uuid);
    if (!key || !km_emu_key_visible(key, call->client)) {
        handle->number = 0;
        return KM_CARD_KEY_NOT_FOUND;
    }
    km_emu_handle_bind(handle, key);
    km_buffer_append_u32(call->out, handle->number);
    return KM_CARD_OK;
}

static uint32_t read_handle(km_emu_call *call, km_emu_handle **out) {
    *out = km_emu_handle_find(call->card, km_xdr_number(&call->in));
    KM_EMU_TRY(km_emu_arguments_whole(call));
    return *out ? KM_CARD_OK : KM_CARD_KEY_NOT_FOUND;
}

uint32_t km_emu_close(km_emu_call *call) {
    km_emu_handle *handle = NULL;
    KM_EMU_TRY(read_handle(call, &handle));
    handle->number = 0;
    return KM_CARD_OK;
}

uint32_t km_emu_delete(km_emu_call *call) {
    km_emu_handle *handle = NULL;
    KM_EMU_TRY(read_handle(call, &handle));
    KM_EMU_TRY(km_emu_require_login(call));
    handle->number = 0;
    km_emu_key *key = km_emu_key_find(call->card, KM_SPAN(handle->uuid.bytes));
    if (!key)
        return KM_CARD_KEY_NOT_FOUND;
    km_emu_key_remove(call->card, key);
    return handle->flags & KM_CARD_FLAG_TOKEN ? km_emu_state_save(call->card) : KM_CARD_OK;
}

uint32_t km_emu_describe_key(km_emu_call *call) {
    km_emu_handle *handle = NULL;
    KM_EMU_TRY(read_handle(call, &handle));
    km_buffer_append_u32(call->out, call->function == KM_CARD_GET_KEY_TYPE    ? handle->type
                                    : call->function == KM_CARD_GET_KEY_CURVE ? handle->curve
                                                                              : handle->flags);
    return KM_CARD_OK;
}

static uint32_t public_key_of(km_emu_card *card, uint32_t handle, km_buffer *out) {
    km_emu_key *key = NULL;
    KM_EMU_TRY(km_emu_use_key(card, handle, 0, &key));
    return km_emu_require(km_public_key_to_der(key->pkey, out).code == KM_OK, KM_CARD_ASN1_PARSE_FAILED);
}

uint32_t km_emu_get_public_key_len(km_emu_call *call) {
    uint32_t handle = km_xdr_number(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_AUTO(km_buffer) der = {0};
    km_buffer_append_u32(call->out, public_key_of(call->card, handle, &der) == KM_CARD_OK ? (uint32_t)der.len : 0);
    return KM_CARD_OK;
}

uint32_t km_emu_get_public_key(km_emu_call *call) {
    uint32_t handle = km_xdr_number(&call->in), max_bytes = km_xdr_number(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_reply_has_room(call, max_bytes));
    KM_AUTO(km_buffer) der = {0};
    KM_EMU_TRY(public_key_of(call->card, handle, &der));
    km_xdr_put_bytes(call->out, km_buffer_span(&der));
    return km_emu_require(der.len <= max_bytes, KM_CARD_RESULT_TOO_LONG);
}
