#include "tests/fuzz/record_round_trip.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_field_plan plan = {
        .reader = {.format = &km_csv_format, .names = (const char *const[]){"b", "a", "id"}, .name_count = 3},
        .field_count = 2,
        .aad_index = 2};
    // A "sep=" line may choose a character of ciphertexts. Their cells then get quotes, which stay.
    check_round_trip(plan, (km_span){data, size}, size == 0 || !memchr(data, '=', size));

    plan = (km_field_plan){.reader = {.format = &km_csv_format,
                                      .names = (const char *const[]){"1"},
                                      .name_count = 1,
                                      .delimiter = ',',
                                      .has_no_header = true,
                                      .allows_short_rows = true},
                           .field_count = 1,
                           .allows_missing = true};
    check_round_trip(plan, (km_span){data, size}, true);
    return 0;
}
