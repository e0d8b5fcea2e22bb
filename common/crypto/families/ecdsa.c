// ECDSA on NIST's prime curves. Signatures are DER unless the caller asks for the fixed form.
#include <openssl/core_names.h>
#include <openssl/ec.h>

#include "common/crypto/families/ec_key.h"
#include "common/crypto/families/vault_form.h"

static bool append_coordinate(const km_key_type *type, const BIGNUM *coordinate, km_buffer *point) {
    int width = (int)type->key_bytes;
    if (!coordinate || BN_bn2binpad(coordinate, km_buffer_reserve(point, type->key_bytes), width) != width)
        return false;
    point->len += type->key_bytes;
    return true;
}

static bool collect_numbers(const km_key_type *type, const km_json *entry, km_vault_numbers *to) {
    km_buffer *point = &to->bytes;
    km_buffer_append_byte(point, POINT_CONVERSION_UNCOMPRESSED);
    if (!append_coordinate(type, km_vault_number(to, km_json_get(entry, "ec_x")), point) ||
        !append_coordinate(type, km_vault_number(to, km_json_get(entry, "ec_y")), point))
        return false;

    return OSSL_PARAM_BLD_push_utf8_string(to->builder, OSSL_PKEY_PARAM_GROUP_NAME, type->curve, 0) == 1 &&
           OSSL_PARAM_BLD_push_octet_string(to->builder, OSSL_PKEY_PARAM_PUB_KEY, point->data, point->len) == 1 &&
           km_vault_push_number(to, OSSL_PKEY_PARAM_PRIV_KEY, km_vault_number(to, km_json_get(entry, "ec_d")));
}

static KM_RESULT read_vault_backup(const km_key_type *type, const km_json *entry, km_buffer *out) {
    return km_vault_read_numbers(type, entry, collect_numbers, out);
}

// Vault leaves the last newline off an EC key's PEM.
static KM_RESULT write_vault_export(const km_key_type *type, km_span material, km_buffer *out) {
    KM_AUTO(km_buffer) pem = {0};
    KM_TRY(km_vault_write_pem(type, material, &pem));
    km_buffer_append(out, km_span_trim(km_buffer_span(&pem)));
    return KM_SUCCESS;
}

const km_key_family km_ecdsa_family = {
    .read_vault_backup = read_vault_backup,
    .read_vault_export = km_vault_read_pem,
    .write_vault_export = write_vault_export,
    .generate_pair = km_ec_key_generate,
    .has_parameters = km_ec_key_has_parameters,
    .describe_unsupported = km_ec_key_describe_unsupported,
    .normalize = km_ec_key_normalize,
    .write_jwk = km_ec_key_write_jwk,
    .read_vault_public_key = km_vault_read_public_pem,
    .prepare_context = km_key_pair_prepare_for_digests,
    .sign = km_key_pair_sign_digest,
    .verify = km_key_pair_verify_digest,
    .signature_to_fixed = km_ecdsa_der_to_fixed,
    .signature_from_fixed = km_ecdsa_fixed_to_der,
};
