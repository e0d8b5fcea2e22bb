// Material that Keymill keeps and gives back, but never computes with: secrets, certificates and unsupported keys.
#include "common/crypto/key_family.h"

static KM_RESULT check_key_size(const km_key_type *type, size_t len) {
    if (len < type->key_bytes || len > type->max_key_bytes)
        return km_fail(KM_INVALID, "an object has %zu to %zu bytes, not %zu", type->key_bytes, type->max_key_bytes,
                       len);
    return KM_SUCCESS;
}

const km_key_family km_stored_family = {.check_key_size = check_key_size};
