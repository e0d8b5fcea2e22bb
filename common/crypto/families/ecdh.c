// ECDH on NIST's prime curves (SP 800-56A). The secret is the x coordinate of the shared point.
#include "common/crypto/families/ec_key.h"

const km_key_family km_ecdh_family = {
    .generate_pair = km_ec_key_generate,
    .has_parameters = km_ec_key_has_parameters,
    .describe_unsupported = km_ec_key_describe_unsupported,
    .normalize = km_ec_key_normalize,
    .write_jwk = km_ec_key_write_jwk,
    .prepare_context = km_key_pair_prepare_to_agree,
    .agree = km_key_pair_agree,
};
