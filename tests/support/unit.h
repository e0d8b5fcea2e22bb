// What every unit test includes: CMocka, and assertions on statuses and spans.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/base/span.h"

// Declares a test that needs no fixture.
#define TEST(name) static void name(__attribute__((unused)) void **state)

// CMocka's fail_msg does not return, but is not declared so.
#define FAIL(...)              \
    do {                       \
        fail_msg(__VA_ARGS__); \
        abort();               \
    } while (0)

#define assert_ok(call)                            \
    do {                                           \
        km_status asserted_ = (call);              \
        if (asserted_.code != KM_OK)               \
            FAIL("failed: %s", asserted_.message); \
    } while (0)

// The call fails with this code, and its message holds these words.
#define assert_fails(call, wanted_code, words)                                      \
    do {                                                                            \
        km_status asserted_ = (call);                                               \
        if (asserted_.code != (wanted_code) || !strstr(asserted_.message, words))   \
            FAIL("got code %d and \"%s\"", (int)asserted_.code, asserted_.message); \
    } while (0)

#define assert_span_equal(a, b) assert_true(km_span_equal(a, b))

// The seed of a property test: KEYMILL_TEST_SEED, or a fixed one. It is printed so that a failure can be repeated.
static inline uint64_t test_seed(void) {
    const char *text = getenv("KEYMILL_TEST_SEED");
    uint64_t seed = text ? strtoull(text, NULL, 10) : 1;
    print_message("KEYMILL_TEST_SEED=%llu\n", (unsigned long long)seed);
    return seed;
}

static inline uint32_t test_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(*seed >> 32);
}
