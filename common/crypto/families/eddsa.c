// Pure EdDSA (RFC 8032), which signs the message itself. A private key is a seed of random bytes.
#include "common/crypto/families/jwk_form.h"
#include "common/crypto/families/vault_form.h"

static EVP_PKEY *generate_pair(const km_key_type *type, OSSL_LIB_CTX *library) {
    return EVP_PKEY_Q_keygen(library, NULL, type->algorithm);
}

static EVP_PKEY *pair_from_seed(const km_key_type *type, const uint8_t *seed) {
    return EVP_PKEY_new_raw_private_key_ex(NULL, type->algorithm, NULL, seed, type->key_bytes);
}

// RFC 8037 names the curves as the rows name their algorithms.
static KM_RESULT write_jwk(const km_key_type *type, const EVP_PKEY *key, km_buffer *json) {
    KM_AUTO(km_buffer) point = {0};
    KM_TRY(km_raw_public_key(type, key, &point));
    km_json_put_text(json, "kty", "OKP");
    km_json_put_text(json, "use", "sig");
    km_json_put_text(json, "alg", type->jws_algorithm);
    km_json_put_text(json, "crv", type->algorithm);
    km_jwk_put_bytes(json, "x", km_buffer_span(&point));
    return KM_SUCCESS;
}

const km_key_family km_eddsa_family = {
    .read_vault_backup = km_vault_read_raw_pair_backup,
    .read_vault_export = km_vault_read_raw_pair,
    .write_vault_export = km_vault_write_raw_pair,
    .generate_pair = generate_pair,
    .pair_from_seed = pair_from_seed,
    .write_jwk = write_jwk,
    .read_vault_public_key = km_vault_read_raw_public_key,
    .sign = km_key_pair_sign_message,
    .verify = km_key_pair_verify_message,
};
