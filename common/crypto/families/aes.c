// AES keys of objects. They belong to no mode, so they do not produce Keymill's own ciphertexts.
#include "common/crypto/key_family.h"

static KM_RESULT check_key_size(const km_key_type *type, size_t len) {
    (void)type;
    if (len != 16 && len != 24 && len != 32)
        return km_fail(KM_INVALID, "an AES key has 16, 24 or 32 bytes, not %zu", len);
    return KM_SUCCESS;
}

const km_key_family km_aes_family = {.check_key_size = check_key_size};
