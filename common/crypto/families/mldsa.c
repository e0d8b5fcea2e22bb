// Pure ML-DSA (FIPS 204), which signs the message itself or an external mu. Signing is randomized.
#include "common/crypto/families/jwk_form.h"
#include "common/crypto/families/seed_pair.h"
#include "common/crypto/families/vault_form.h"
#include "common/crypto/key_der.h"
#include "common/crypto/seed_key.h"

static KM_RESULT write_jwk(const km_key_type *type, km_span der, km_buffer *json) {
    km_json_put_text(json, "kty", "AKP");
    km_jwk_put_purpose(json, type);
    return km_jwk_put_raw_key(json, "pub", type, der);
}

// ---- OpenBao's forms, which are the bare seed and the bare public key in base64

static KM_RESULT read_vault_export(const km_key_type *type, km_span text, km_buffer *out) {
    KM_AUTO(km_buffer) seed = {0};
    KM_TRY(km_vault_read_bytes(type, text, &seed));
    if (seed.len != type->key_bytes)
        return km_fail(KM_INVALID, "it holds no usable private key: a seed has %zu bytes", type->key_bytes);
    km_seed_key_write(type, seed.data, out);
    return KM_SUCCESS;
}

static KM_RESULT write_vault_export(const km_key_type *type, km_span material, km_buffer *out) {
    km_seed_key key;
    KM_TRY(km_seed_key_read(material, &key));
    return km_vault_write_bytes(type, key.seed, out);
}

static KM_RESULT read_vault_public_key(const km_key_type *type, const km_json *entry, km_buffer *out) {
    KM_AUTO(km_buffer) key = {0};
    KM_TRY(km_base64_decode(km_json_string(km_json_get(entry, "public_key")), KM_BASE64, "public key", &key));
    if (key.len != type->raw_public_key_bytes)
        return km_fail(KM_INVALID, "it holds no usable public key");
    km_public_key_join((km_public_key_parts){.algorithm = type->algorithm_id, .key = km_buffer_span(&key)}, out);
    return KM_SUCCESS;
}

const km_key_family km_mldsa_family = {
    .read_vault_export = read_vault_export,
    .write_vault_export = write_vault_export,
    .generate_pair = km_key_pair_generate,
    .read_private_key = km_seed_pair_read,
    .write_private_key = km_seed_pair_write,
    .write_jwk = write_jwk,
    .read_vault_public_key = read_vault_public_key,
    .sign = km_key_pair_sign_message,
    .verify = km_key_pair_verify_message,
};
