#include "tests/card_emulator/state_file.h"

#include "common/base/log.h"
#include "common/system/file.h"
#include "tests/card_emulator/functions.h"

static const char first_line[] = "keymill-card-emulator state 1\n";

static bool load_key(km_emu_card *card, km_xdr *in) {
    km_span uuid = km_xdr_bytes(in);
    uint32_t flags = km_xdr_number(in);
    KM_AUTO_PTR(km_emu_key) key = km_emu_key_parse(km_xdr_bytes(in));
    km_span attributes = km_xdr_bytes(in);
    if (!key || in->cut_short || uuid.len != KM_CARD_UUID_BYTES)
        return false;
    memcpy(key->uuid.bytes, uuid.data, uuid.len);
    key->flags = flags;
    km_buffer_append(&key->attributes, attributes);
    return km_emu_key_add(card, &key) == KM_CARD_OK;
}

km_status km_emu_state_load(km_emu_card *card) {
    KM_AUTO(km_buffer) file = {0};
    km_status read = card->state_path ? km_file_read(card->state_path, KM_MIB(32), &file) : KM_SUCCESS;
    if (!card->state_path || read.code == KM_NOT_FOUND)
        return KM_SUCCESS;
    KM_TRY(read);
    if (!km_span_starts_with(km_buffer_span(&file), first_line))
        return km_fail(KM_INVALID, "%.160s is not an emulated card's state; name another file", card->state_path);
    for (km_xdr in = {.rest = km_span_from(km_buffer_span(&file), strlen(first_line))}; in.rest.len > 0;)
        if (!load_key(card, &in))
            return km_fail(KM_DATA_LOSS, "%.160s is damaged", card->state_path);
    return KM_SUCCESS;
}

uint32_t km_emu_state_save(const km_emu_card *card) {
    if (!card->state_path)
        return KM_CARD_OK;
    KM_AUTO(km_buffer) file = {0};
    km_buffer_append_text(&file, first_line);
    for (const km_emu_key *key = card->keys; key; key = key->next) {
        if (key->flags & KM_CARD_FLAG_TOKEN) {
            km_xdr_put_bytes(&file, KM_SPAN(key->uuid.bytes));
            km_buffer_append_u32(&file, key->flags);
            km_xdr_put_bytes(&file, km_buffer_span(&key->der));
            km_xdr_put_bytes(&file, km_buffer_span(&key->attributes));
        }
    }
    km_status status = km_file_write(card->state_path, km_buffer_span(&file), 0600, true);
    if (status.code != KM_OK)
        km_log(KM_LOG_ERROR, "cannot save the card's keys", "error", status.message);
    return km_emu_require(status.code == KM_OK, KM_CARD_KEYSTORE_ACCESS);
}
