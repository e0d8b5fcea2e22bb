// How long an Alpha with eight ModExpA7 cores takes to sign with RSA, as a queue. A signature waits for one of four
// pairs of cores and for the card's one CPU, has that CPU to itself for a while, and then runs in the FPGA beside the
// others. The model keeps its own clock, so a late timer delays a reply but not the card's next signature.
#pragma once

#include "common/base/status.h"

#define KM_EMU_NEVER INT64_MAX

typedef enum { KM_EMU_BLINDING_ON, KM_EMU_BLINDING_OFF, KM_EMU_BLINDING_AMORTISED } km_emu_blinding;

typedef struct km_emu_signature {
    unsigned bits;
    enum { KM_EMU_WAITING, KM_EMU_IN_CPU, KM_EMU_IN_FPGA, KM_EMU_DONE } stage;
    int64_t stage_ends_us;
    struct km_emu_signature *next;
} km_emu_signature;

// Set the first two, and zero the rest.
typedef struct {
    km_emu_blinding blinding;
    unsigned speed_up;
    km_emu_signature *signatures; // Those not yet done, in the order that they came.
    unsigned most_in_flight;
} km_emu_timing;

KM_RESULT km_emu_blinding_find(const char *name, km_emu_blinding *out);
// The model borrows the signature, of which only `bits` is set, until its stage is KM_EMU_DONE.
void km_emu_timing_add(km_emu_timing *timing, km_emu_signature *signature, int64_t now_us);
// Runs the card up to now. Returns when something next happens in it, or KM_EMU_NEVER.
int64_t km_emu_timing_advance(km_emu_timing *timing, int64_t now_us);
