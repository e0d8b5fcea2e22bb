#include "tests/card_emulator/fault.h"

#include "common/base/log.h"
#include "common/system/file.h"
#include "common/system/process.h"

km_emu_fault km_emu_fault_read(const char *path) {
    static const char *const names[] = {"", "hang", "vanish", "garbage", "wrong-signature", "lose-new-key"};
    KM_AUTO(km_buffer) text = {0};
    if (!path || km_file_read_text(path, KM_KIB(1), &text).code != KM_OK)
        return KM_EMU_NO_FAULT;
    for (size_t i = 0; i < KM_COUNT(names); i++)
        if (km_span_is(km_span_trim(km_buffer_span(&text)), names[i]))
            return (km_emu_fault)i;
    km_log(KM_LOG_WARNING, "the fault file names no fault; see --help", "file", path);
    return KM_EMU_NO_FAULT;
}

static void replace_with_garbage(km_buffer *reply) {
    uint8_t bytes[UINT8_MAX + 1];
    km_random(bytes, sizeof bytes);
    km_buffer_truncate(reply, 0);
    km_buffer_append(reply, (km_span){bytes, 1 + (size_t)bytes[UINT8_MAX]});
}

km_emu_call km_emu_answer_with_fault(km_emu_card *card, km_emu_fault fault, km_span request, km_buffer *reply) {
    if (fault == KM_EMU_GARBAGE)
        replace_with_garbage(reply);
    if (fault == KM_EMU_GARBAGE || fault == KM_EMU_HANG || fault == KM_EMU_VANISH)
        return (km_emu_call){0};
    km_emu_call call = km_emu_answer(card, request, reply);
    if (fault == KM_EMU_WRONG_SIGNATURE && call.function == KM_CARD_SIGN && reply->len > 0 && call.code == KM_CARD_OK)
        reply->data[reply->len - 4] ^= 1; // Padding is three bytes at most.
    if (fault == KM_EMU_LOSE_NEW_KEY && (call.function == KM_CARD_GENERATE_RSA || call.function == KM_CARD_GENERATE_EC))
        replace_with_garbage(reply);
    return call;
}
