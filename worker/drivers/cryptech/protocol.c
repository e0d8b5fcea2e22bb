#include "worker/drivers/cryptech/protocol.h"

static const struct {
    km_card_code card_code;
    km_code code;
    const char *meaning;
} meanings[] = {
    {KM_CARD_BAD_ARGUMENTS, KM_INVALID, "bad arguments"},
    {KM_CARD_UNSUPPORTED_KEY, KM_INVALID, "it does not support that key"},
    {KM_CARD_CSPRNG_BROKEN, KM_UNAVAILABLE, "its random generator is broken"},
    {KM_CARD_KEYWRAP_BAD_MAGIC, KM_INVALID, "the wrapped key is damaged"},
    {KM_CARD_KEYWRAP_BAD_LENGTH, KM_INVALID, "the wrapped key is damaged"},
    {KM_CARD_KEYWRAP_BAD_PADDING, KM_INVALID, "the wrapped key is damaged"},
    {KM_CARD_RESULT_TOO_LONG, KM_INVALID, "the input or the result is too long"},
    {KM_CARD_ASN1_PARSE_FAILED, KM_INVALID, "it cannot read the key; check that its master key is set"},
    {KM_CARD_KEY_NOT_ON_CURVE, KM_INVALID, "the key is not on its curve"},
    {KM_CARD_INVALID_SIGNATURE, KM_INVALID, "the signature is wrong"},
    {KM_CARD_KEY_NOT_FOUND, KM_NOT_FOUND, "it has no such key"},
    {KM_CARD_NO_KEY_SLOTS, KM_UNAVAILABLE,
     "all 256 key handles are taken, most likely by clients that died; restart the card to free them"},
    {KM_CARD_PIN_INCORRECT, KM_UNAUTHENTICATED, "the PIN is wrong"},
    {KM_CARD_NO_CLIENT_SLOTS, KM_UNAVAILABLE,
     "all 10 logins are taken; stop its other clients, or restart cryptech_muxd, which logs all of them out"},
    {KM_CARD_FORBIDDEN, KM_DENIED, "this client is not logged in, or the key does not allow that"},
    {KM_CARD_XDR_BUFFER_OVERFLOW, KM_UNAVAILABLE, "the request reached it cut short"},
    {KM_CARD_PACKET_OVERFLOW, KM_INVALID, "the result would not fit in a message"},
    {KM_CARD_BAD_FUNCTION, KM_UNSUPPORTED, "its firmware lacks that function"},
    {KM_CARD_KEY_NAME_TOO_LONG, KM_INVALID, "the key's name is malformed"},
    {KM_CARD_MASTERKEY_NOT_SET, KM_UNAVAILABLE, "it has no master key; set one on its console"},
    {KM_CARD_ATTRIBUTE_NOT_FOUND, KM_NOT_FOUND, "the key has no such attribute"},
    {KM_CARD_NO_KEY_INDEX_SLOTS, KM_PRECONDITION,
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
