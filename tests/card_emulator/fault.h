// Faults for tests. A file names the one in force, and is read for each request, so a test changes it at will.
#pragma once

#include "tests/card_emulator/card.h"

typedef enum {
    KM_EMU_NO_FAULT,
    KM_EMU_HANG,            // Requests are swallowed.
    KM_EMU_VANISH,          // The card loses power: connections close, and only token keys stay.
    KM_EMU_GARBAGE,         // Each request is answered with random bytes, and not carried out.
    KM_EMU_WRONG_SIGNATURE, // All is well but for one bit of each signature.
    KM_EMU_LOSE_NEW_KEY,    // A key is generated, and the reply is garbage.
} km_emu_fault;

// No path, no file and an empty file all mean no fault.
km_emu_fault km_emu_fault_read(const char *path);
// km_emu_answer, on a card with that fault.
km_emu_call km_emu_answer_with_fault(km_emu_card *card, km_emu_fault fault, km_span request, km_buffer *reply);
