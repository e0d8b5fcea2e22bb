#include "tests/card_emulator/timing.h"

#include <math.h>
#include <utlist.h>

#include "common/base/span.h"

enum {
    CORE_PAIRS = 4,
    MAX_SLOWING_CALLS = 5, // The published rates stop falling at six clients.
    // Amortised blinding was not measured. The prediction takes the factors to be made afresh for every 32nd signature,
    // as OpenSSL makes its own, and to cost nothing in between.
    SIGNATURES_PER_BLINDING = 32,
};

typedef struct {
    double cpu_ms, fpga_ms;
    double cpu_ms_per_other_call; // Each other call in the card slows its CPU down by this much.
} cost;

// A least-squares fit of these three numbers to each series of eight rates in Rob Austein's "RSA timing experiments
// with multiple cores". That one part is the CPU's and the other the FPGA's is a reading of the fit, not a measurement.
static const struct {
    unsigned bits;
    cost blinded, bare;
} fits[] = {
    {1024, {118.2, 25.8, 3.48}, {45.7, 18.3, 2.20}},
    {2048, {274.2, 78.0, 3.52}, {86.5, 73.5, 1.22}},
    {4096, {806.8, 522.0, 0}, {185.5, 521.5, 2.23}},
};

km_status km_emu_blinding_find(const char *name, km_emu_blinding *out) {
    static const char *const names[] = {"on", "off", "amortised"};
    for (size_t i = 0; i < KM_COUNT(names); i++) {
        if (strcmp(name, names[i]) == 0) {
            *out = (km_emu_blinding)i;
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_INVALID, "blinding is on, off or amortised, not '%.64s'", name);
}

static cost blend(cost from, cost to, double share) {
    return (cost){from.cpu_ms + share * (to.cpu_ms - from.cpu_ms), from.fpga_ms + share * (to.fpga_ms - from.fpga_ms),
                  from.cpu_ms_per_other_call + share * (to.cpu_ms_per_other_call - from.cpu_ms_per_other_call)};
}

// Sizes between the measured ones are interpolated.
static cost cost_of(km_emu_blinding blinding, unsigned bits) {
    static const double blinded_share[] = {[KM_EMU_BLINDING_ON] = 1,
                                           [KM_EMU_BLINDING_OFF] = 0,
                                           [KM_EMU_BLINDING_AMORTISED] = 1.0 / SIGNATURES_PER_BLINDING};
    size_t low = bits > fits[1].bits, high = low + 1;
    double share = fmax(0, ((double)bits - fits[low].bits) / (fits[high].bits - fits[low].bits));
    return blend(blend(fits[low].bare, fits[high].bare, share), blend(fits[low].blinded, fits[high].blinded, share),
                 blinded_share[blinding]);
}

static int64_t scaled_us(const km_emu_timing *timing, double ms) {
    return llround(ms * 1000 / timing->speed_up);
}

// Gives the CPU to the first signature that waits, if the CPU and a pair of cores are free.
static void start_next(km_emu_timing *timing, int64_t now_us) {
    unsigned in_stage[KM_EMU_DONE] = {0}, in_card = 0;
    km_emu_signature *first = NULL;
    for (km_emu_signature *signature = timing->signatures; signature; signature = signature->next) {
        in_card++;
        in_stage[signature->stage]++;
        if (!first && signature->stage == KM_EMU_WAITING)
            first = signature;
    }
    timing->most_in_flight = KM_MAX(timing->most_in_flight, in_card);
    if (!first || in_stage[KM_EMU_IN_CPU] > 0 || in_stage[KM_EMU_IN_FPGA] == CORE_PAIRS)
        return;
    cost own = cost_of(timing->blinding, first->bits);
    unsigned others = KM_MIN(in_card - 1, (unsigned)MAX_SLOWING_CALLS);
    first->stage = KM_EMU_IN_CPU;
    first->stage_ends_us = now_us + scaled_us(timing, own.cpu_ms + others * own.cpu_ms_per_other_call);
}

int64_t km_emu_timing_advance(km_emu_timing *timing, int64_t now_us) {
    for (;;) {
        km_emu_signature *due = timing->signatures;
        for (km_emu_signature *other = due; other; other = other->next)
            if (other->stage_ends_us < due->stage_ends_us)
                due = other;
        if (!due || due->stage_ends_us > now_us)
            return due ? due->stage_ends_us : KM_EMU_NEVER;
        int64_t then_us = due->stage_ends_us;
        if (due->stage == KM_EMU_IN_CPU) {
            due->stage = KM_EMU_IN_FPGA;
            due->stage_ends_us += scaled_us(timing, cost_of(timing->blinding, due->bits).fpga_ms);
        } else {
            due->stage = KM_EMU_DONE;
            LL_DELETE(timing->signatures, due);
        }
        start_next(timing, then_us);
    }
}

void km_emu_timing_add(km_emu_timing *timing, km_emu_signature *signature, int64_t now_us) {
    km_emu_timing_advance(timing, now_us);
    signature->stage = KM_EMU_WAITING;
    signature->stage_ends_us = KM_EMU_NEVER;
    LL_APPEND(timing->signatures, signature);
    start_next(timing, now_us);
}
