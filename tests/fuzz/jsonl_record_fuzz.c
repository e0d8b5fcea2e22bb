#include "tests/fuzz/record_round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_field_plan plan = {
        .reader = {.format = &km_jsonl_format, .names = (const char *const[]){"b.c", "a", "id"}, .name_count = 3},
        .field_count = 2,
        .aad_index = 2,
        .allows_missing = true};
    check_round_trip(plan, (km_span){data, size}, false);
    plan.form = KM_VALUES_JSON;
    check_round_trip(plan, (km_span){data, size}, true);
    return 0;
}
