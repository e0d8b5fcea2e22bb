// The emulator's loop: it reads requests, has the card answer them, and holds each reply back until it is due.
#pragma once

#include "tests/card_emulator/card.h"
#include "tests/card_emulator/timing.h"

typedef struct {
    int listener, terminal; // One of them is -1.
    bool multiplexer;       // The socket behaves as cryptech_muxd's does, and not as the bare card.
    bool timed;             // Otherwise only a wrong PIN takes time.
    km_emu_timing timing;
    const char *fault_path; // May be NULL.
} km_emu_server_config;

// Returns on SIGTERM or SIGINT. On SIGUSR1 it logs the card's counters.
void km_emu_serve(km_emu_card *card, const km_emu_server_config *config);
