#include "client/kmsctl/formats/policy_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) first = {0};
    KM_AUTO(km_buffer) second = {0};
    Pb__Policy *policy = NULL;
    if (km_policy_file_parse((km_span){data, size}, &arena, &policy).code != KM_OK)
        return 0;
    km_policy_file_print(policy, &first);
    if (km_policy_file_parse(km_buffer_span(&first), &arena, &policy).code == KM_OK)
        km_policy_file_print(policy, &second);
    if (!km_span_equal(km_buffer_span(&first), km_buffer_span(&second)))
        km_panic("a printed policy does not read back as itself");
    return 0;
}
