#include "worker/drivers/cryptech/protocol.h"

static const struct {
    km_card_code card_code;
    km_code code;
    const char *meaning;
} meanings[] = {
    {.card_code = KM_CARD_BAD_ARGUMENTS, .code = KM_INVALID, .meaning = "bad arguments"},
    {.card_code = KM_CARD_UNSUPPORTED_KEY, .code = KM_INVALID, .meaning = "it does not support that key"},
    {.card_code = KM_CARD_CSPRNG_BROKEN, .code = KM_UNAVAILABLE, .meaning = "its random generator is broken"},
    {.card_code = KM_CARD_KEYWRAP_BAD_MAGIC, .code = KM_INVALID, .meaning = "the wrapped key is damaged"},
    {.card_code = KM_CARD_KEYWRAP_BAD_LENGTH, .code = KM_INVALID, .meaning = "the wrapped key is damaged"},
    {.card_code = KM_CARD_KEYWRAP_BAD_PADDING, .code = KM_INVALID, .meaning = "the wrapped key is damaged"},
    {.card_code = KM_CARD_RESULT_TOO_LONG, .code = KM_INVALID, .meaning = "the input or the result is too long"},
    {.card_code = KM_CARD_ASN1_PARSE_FAILED,
     .code = KM_INVALID,
     .meaning = "it cannot read the key; check that its master key is set"},
    {.card_code = KM_CARD_KEY_NOT_ON_CURVE, .code = KM_INVALID, .meaning = "the key is not on its curve"},
    {.card_code = KM_CARD_INVALID_SIGNATURE, .code = KM_INVALID, .meaning = "the signature is wrong"},
    {.card_code = KM_CARD_KEY_NOT_FOUND, .code = KM_NOT_FOUND, .meaning = "it has no such key"},
    {.card_code = KM_CARD_NO_KEY_SLOTS,
     .code = KM_UNAVAILABLE,
     .meaning = "all 256 key handles are taken, most likely by clients that died; restart the card to free them"},
    {.card_code = KM_CARD_PIN_INCORRECT, .code = KM_UNAUTHENTICATED, .meaning = "the PIN is wrong"},
    {.card_code = KM_CARD_NO_CLIENT_SLOTS,
     .code = KM_UNAVAILABLE,
     .meaning =
         "all 10 logins are taken; stop its other clients, or restart cryptech_muxd, which logs all of them out"},
    {.card_code = KM_CARD_FORBIDDEN,
     .code = KM_DENIED,
     .meaning = "this client is not logged in, or the key does not allow that"},
    {.card_code = KM_CARD_XDR_BUFFER_OVERFLOW, .code = KM_UNAVAILABLE, .meaning = "the request reached it cut short"},
    {.card_code = KM_CARD_PACKET_OVERFLOW, .code = KM_INVALID, .meaning = "the result would not fit in a message"},
    {.card_code = KM_CARD_BAD_FUNCTION, .code = KM_UNSUPPORTED, .meaning = "its firmware lacks that function"},
    {.card_code = KM_CARD_KEY_NAME_TOO_LONG, .code = KM_INVALID, .meaning = "the key's name is malformed"},
    {.card_code = KM_CARD_MASTERKEY_NOT_SET,
     .code = KM_UNAVAILABLE,
     .meaning = "it has no master key; set one on its console"},
    {.card_code = KM_CARD_ATTRIBUTE_NOT_FOUND, .code = KM_NOT_FOUND, .meaning = "the key has no such attribute"},
    {.card_code = KM_CARD_NO_KEY_INDEX_SLOTS,
     .code = KM_PRECONDITION,
     .meaning =
         "its keystore is full; use another group of cards, or delete keys that no data needs and wait for their "
         "destruction"},
};

km_status km_card_code_status(uint32_t code, const char *function_name) {
    if (code == KM_CARD_OK)
        return KM_SUCCESS;
    for (size_t i = 0; i < KM_COUNT(meanings); i++)
        if (meanings[i].card_code == code)
            return km_fail(meanings[i].code, "the card refused %s with status %u: %s", function_name, code,
                           meanings[i].meaning);
    return km_fail(KM_UNAVAILABLE, "the card failed at %s with status %u; see its console", function_name, code);
}
