// Symmetric keys for authenticated encryption with a 12-byte nonce and a 16-byte tag: AES-GCM and ChaCha20-Poly1305.
#include "common/crypto/aead.h"

#include "common/crypto/families/vault_form.h"

static KM_RESULT check_key_size(const km_key_type *type, size_t len) {
    if (len != type->key_bytes)
        return km_fail(KM_INVALID, "a key of type %s has %zu bytes, not %zu", type->name, type->key_bytes, len);
    return KM_SUCCESS;
}

static KM_RESULT check_ciphertext(const km_key_type *type, km_span associated_data, km_span ciphertext) {
    (void)associated_data;
    if (ciphertext.len < type->ciphertext_overhead_bytes)
        return km_fail(KM_INVALID, "the ciphertext is too short; check that it was copied whole");
    return KM_SUCCESS;
}

const km_key_family km_aead_family = {
    .read_vault_backup = km_vault_read_bytes_backup,
    .read_vault_export = km_vault_read_bytes,
    .write_vault_export = km_vault_write_bytes,
    .check_key_size = check_key_size,
    .seal = km_aead_seal_with,
    .open = km_aead_open_with,
    .check_ciphertext = check_ciphertext,
};
