#include "client/kms_plugin/key_id.h"
#include "common/base/name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char name[KM_MAX_NAME_BYTES + 1];
    if (km_kms_key_id_name((km_span){data, size}, name).code == KM_OK && !km_name_valid(km_span_of(name)))
        km_panic("a key_id gave a name that no key can have");
    return 0;
}
