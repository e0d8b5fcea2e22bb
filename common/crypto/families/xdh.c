// X25519 (RFC 7748). A private key is random bytes.
#include "common/crypto/families/jwk_form.h"

const km_key_family km_xdh_family = {
    .generate_pair = km_key_pair_generate,
    .pair_from_seed = km_key_pair_from_raw,
    .write_jwk = km_jwk_write_octet_key_pair,
    .prepare_context = km_key_pair_prepare_to_agree,
    .agree = km_key_pair_agree,
};
