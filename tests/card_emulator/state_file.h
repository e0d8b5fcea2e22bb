// The emulated card's flash: its token keys, in a file, and not encrypted. The file is a first line, then in XDR each
// key's uuid, flags, DER and attributes.
#pragma once

#include "tests/card_emulator/card.h"

// A file that does not exist yet is an empty card.
KM_RESULT km_emu_state_load(km_emu_card *card);
// Returns a km_card_code.
uint32_t km_emu_state_save(const km_emu_card *card);
