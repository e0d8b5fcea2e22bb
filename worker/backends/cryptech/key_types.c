#include "worker/backends/cryptech/key_types.h"

static KM_RESULT encode_for_rsa(const km_key_type *type, const km_hash_type *hash, km_span digest, km_buffer *out) {
    (void)type;
    return km_digest_info(hash, digest, out);
}

static KM_RESULT encode_for_ecdsa(const km_key_type *type, const km_hash_type *hash, km_span digest, km_buffer *out) {
    (void)hash;
    km_buffer_append(out, km_ecdsa_cut_digest(type, digest));
    return KM_SUCCESS;
}

#define RSA_HOOKS .generate = km_card_generate_rsa, .encode_digest = encode_for_rsa
#define ECDSA_HOOKS .generate = km_card_generate_ec, .encode_digest = encode_for_ecdsa

// The calls are where the published rates peak with blinding on, as it is on every card. The card's one CPU sets the
// pace, and each further call slows that CPU down. RSA-4096 spends long enough in the FPGA to leave room for a third.
static const km_card_key_type types[] = {
    {.name = "rsa-2048", .parameter = 2048, .calls = 2, RSA_HOOKS},
    {.name = "rsa-3072", .parameter = 3072, .calls = 2, RSA_HOOKS},
    {.name = "rsa-4096", .parameter = 4096, .calls = KM_CARD_MOST_CALLS, RSA_HOOKS},
    {.name = "ecdsa-p256", .parameter = KM_CARD_P256, .calls = 2, ECDSA_HOOKS},
    {.name = "ecdsa-p384", .parameter = KM_CARD_P384, .calls = 2, ECDSA_HOOKS},
    {.name = "ecdsa-p521", .parameter = KM_CARD_P521, .calls = 2, ECDSA_HOOKS},
};

km_status km_card_key_type_find(const km_key_type *type, const km_card_key_type **out) {
    for (size_t i = 0; i < KM_COUNT(types); i++) {
        if (strcmp(types[i].name, type->name) == 0) {
            *out = &types[i];
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_UNSUPPORTED, "a Cryptech card cannot hold a key of type %s", type->name);
}
