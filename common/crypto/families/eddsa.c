// Pure EdDSA (RFC 8032), which signs the message itself. A private key is a seed of random bytes.
#include "common/crypto/families/jwk_form.h"
#include "common/crypto/families/vault_form.h"

const km_key_family km_eddsa_family = {
    .read_vault_backup = km_vault_read_raw_pair_backup,
    .read_vault_export = km_vault_read_raw_pair,
    .write_vault_export = km_vault_write_raw_pair,
    .generate_pair = km_key_pair_generate,
    .pair_from_seed = km_key_pair_from_raw,
    .write_jwk = km_jwk_write_octet_key_pair,
    .read_vault_public_key = km_vault_read_raw_public_key,
    .sign = km_key_pair_sign_message,
    .verify = km_key_pair_verify_message,
};
