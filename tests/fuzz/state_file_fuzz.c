#include "client/kmsctl/formats/state_parse.h"

static void expect_same(km_span printed, km_span yaml, km_arena *arena) {
    km_state state;
    size_t line = 0;
    if (km_state_parse(printed, arena, &state, &line).code != KM_OK)
        km_panic("a printed state file is refused");
    KM_AUTO(km_buffer) again = {0};
    km_state_print(&state, NULL, &again);
    if (!km_span_equal(km_buffer_span(&again), yaml))
        km_panic("a printed state file does not read back as itself");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    km_state state;
    size_t line = 0;
    if (km_state_parse((km_span){data, size}, &arena, &state, &line).code != KM_OK) {
        if (line == 0)
            km_panic("an error has no line");
        return 0;
    }

    KM_AUTO(km_buffer) yaml = {0};
    KM_AUTO(km_buffer) commented = {0};
    KM_AUTO(km_buffer) json = {0};
    km_state_print(&state, NULL, &yaml);
    km_state_print(&state, km_arena_text(&arena, (km_span){data, size}), &commented);
    km_state_print_json(&state, &json);
    expect_same(km_buffer_span(&commented), km_buffer_span(&yaml), &arena);
    expect_same(km_buffer_span(&json), km_buffer_span(&yaml), &arena);
    return 0;
}
