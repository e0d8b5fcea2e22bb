// A config file: its encoding, its lines, and each value as every kind of option.
#include <stdlib.h>

#include "common/options/config.h"
#include "common/options/option_value.h"
#include "common/system/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_buffer) text = {0};
    if (km_text_normalize((km_span){data, size}, "the file", &text).code != KM_OK)
        return 0;
    km_config config = {.rest = km_buffer_span(&text)};
    for (km_span name, value; km_config_next(&config, &name, &value).code == KM_OK && name.len > 0;) {
        for (km_option_kind kind = KM_OPTION_TEXT; kind <= KM_OPTION_REPEATED; kind++) {
            KM_AUTO(km_option_value) parsed = {0};
            km_option option = {.name = "any", .kind = kind, .max = 1 << 30};
            bool taken = km_option_value_add(&parsed, &option, value).code == KM_OK;
            if (taken && (parsed.number < option.min || parsed.number > option.max))
                abort();
        }
    }
    return 0;
}
