// The input is a backup before its base64.
#include <stdlib.h>

#include "common/crypto/key_family.h"
#include "common/vault/vault_key.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_buffer) base64 = {0};
    km_vault_key key;
    km_base64_encode((km_span){data, size}, KM_BASE64, &base64);
    if (km_vault_key_from_backup(km_buffer_span(&base64), &arena, &key).code != KM_OK)
        return 0;
    for (size_t i = 0; i < key.request->n_versions; i++) {
        KM_AUTO(km_buffer) material = {0};
        if ((key.type->family->read_vault_backup(key.type, key.entries[i], &material).code == KM_OK) !=
            (material.len > 0))
            abort();
        Pb__ImportedVersion *version = key.request->versions[i];
        if (key.type->is_asymmetric && (km_vault_key_take_public(key.type, key.entries[i], &arena, version).code ==
                                        KM_OK) != (version->public_key_pem[0] != '\0'))
            abort();
    }
    return 0;
}
