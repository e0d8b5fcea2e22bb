// The model on its own clock, so that no test here depends on the machine's speed.
#include "tests/card_emulator/timing.h"

#include <math.h>

#include "bench/experiments/alpha_published.h"
#include "tests/support/unit.h"

// Signatures a second, with clients that each ask again as soon as they are answered.
static double rate_of(const char *blinding, unsigned bits, size_t clients, unsigned speed_up) {
    enum { SIGNATURES = 2000 };
    km_emu_timing timing = {.speed_up = speed_up};
    assert_ok(km_emu_blinding_find(blinding, &timing.blinding));
    km_emu_signature calls[KM_ALPHA_MAX_CLIENTS];
    for (size_t i = 0; i < clients; i++)
        calls[i] = (km_emu_signature){.bits = bits, .stage = KM_EMU_DONE};
    int64_t now_us = 0;
    for (size_t started = 0; started < SIGNATURES + clients;) {
        for (size_t i = 0; i < clients; i++) {
            if (calls[i].stage == KM_EMU_DONE) {
                km_emu_timing_add(&timing, &calls[i], now_us);
                started++;
            }
        }
        now_us = km_emu_timing_advance(&timing, now_us);
        km_emu_timing_advance(&timing, now_us);
    }
    assert_int_equal(timing.most_in_flight, clients);
    return SIGNATURES * 1e6 / (double)now_us;
}

TEST(the_queue_gives_all_48_published_rates) {
    size_t rows = 0, within_two_percent = 0;
    for (size_t series = 0; series < KM_COUNT(km_alpha_published); series++) {
        for (size_t clients = 1; clients <= KM_ALPHA_MAX_CLIENTS; clients++, rows++) {
            double rate = rate_of(km_alpha_published[series].blinding, km_alpha_published[series].bits, clients, 1);
            double deviation = fabs(rate / km_alpha_published[series].rates[clients - 1] - 1);
            assert_true(deviation < 0.10);
            within_two_percent += deviation < 0.02;
        }
    }
    assert_int_equal(rows, 48);
    assert_true(within_two_percent > rows / 2);
}

TEST(with_blinding_two_calls_are_best_and_three_for_4096_bits) {
    for (size_t clients = 1; clients <= KM_ALPHA_MAX_CLIENTS; clients++) {
        assert_true(rate_of("on", 2048, clients, 1) <= rate_of("on", 2048, 2, 1));
        assert_true(rate_of("on", 4096, clients, 1) <= rate_of("on", 4096, 3, 1) * 1.001);
    }
}

TEST(what_was_not_measured_lies_between_what_was) {
    double amortised = rate_of("amortised", 2048, 3, 1), middle_size = rate_of("on", 3072, 2, 1);
    assert_true(rate_of("on", 2048, 3, 1) < amortised && amortised < rate_of("off", 2048, 3, 1));
    assert_true(rate_of("on", 4096, 2, 1) < middle_size && middle_size < rate_of("on", 2048, 2, 1));
}

TEST(the_speed_up_divides_every_delay) {
    assert_true(fabs(rate_of("off", 4096, 5, 50) / rate_of("off", 4096, 5, 1) - 50) < 0.1);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_queue_gives_all_48_published_rates),
                                       cmocka_unit_test(with_blinding_two_calls_are_best_and_three_for_4096_bits),
                                       cmocka_unit_test(what_was_not_measured_lies_between_what_was),
                                       cmocka_unit_test(the_speed_up_divides_every_delay)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
