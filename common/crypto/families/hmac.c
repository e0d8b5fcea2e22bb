// Symmetric keys that only compute HMACs. Their owner chooses their size.
#include "common/crypto/families/vault_form.h"

static KM_RESULT check_key_size(const km_key_type *type, size_t len) {
    (void)type;
    return km_hmac_key_check_size(len);
}

const km_key_family km_hmac_family = {
    .read_vault_backup = km_vault_read_bytes_backup,
    .read_vault_export = km_vault_read_bytes,
    .write_vault_export = km_vault_write_bytes,
    .check_key_size = check_key_size,
};
