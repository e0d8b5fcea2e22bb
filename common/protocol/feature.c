#include "common/protocol/feature.h"

#include "common/protocol/capability.h"

_Static_assert((int)KM_FEATURE_LIMIT <= (int)KM_CAPABILITY_OPERATIONS, "a feature needs a bit in a row");
#define KM_OPERATION(constant, id, ...) \
    _Static_assert((id) < KM_FIRST_FEATURE || (id) >= KM_FEATURE_LIMIT, "a feature has this operation's bit");
#include "common/protocol/operations.def"
#undef KM_OPERATION

// FIPS 140 allows no GCM nonce that comes from the caller or the plaintext, no derivation that is put together outside
// the module, and no signature without an approved hash.
static const km_feature_row rows[KM_FEATURE_LIMIT - KM_FIRST_FEATURE] = {
    [KM_FEATURE_OAEP - KM_FIRST_FEATURE] = {.capability = "oaep",
                                            .description = "a choice of OAEP's parameters",
                                            .key_use = KM_USE_OAEP,
                                            .fips_approved = true},
    [KM_FEATURE_CALLER_NONCE - KM_FIRST_FEATURE] = {.capability = "caller-nonce",
                                                    .description = "a GCM nonce that the caller chooses",
                                                    .key_use = KM_USE_OBJECT_ENCRYPT,
                                                    .software_only = true},
    [KM_FEATURE_OBJECT - KM_FIRST_FEATURE] = {.capability = "object",
                                              .description = "objects",
                                              .software_only = true,
                                              .fips_approved = true},
    [KM_FEATURE_CONVERGENT - KM_FIRST_FEATURE] = {.capability = "convergent",
                                                  .description = "convergent encryption",
                                                  .key_use = KM_USE_CONVERGE,
                                                  .software_only = true},
    [KM_FEATURE_PUBLIC_ONLY - KM_FIRST_FEATURE] = {.capability = "public-only",
                                                   .description = "versions that are only a public key",
                                                   .pairs_only = true,
                                                   .software_only = true,
                                                   .fips_approved = true},
    [KM_FEATURE_LONG_CONTEXT - KM_FIRST_FEATURE] = {.capability = "long-context",
                                                    .description = "contexts over 1,024 bytes",
                                                    .key_use = KM_USE_DERIVE,
                                                    .software_only = true},
    [KM_FEATURE_HASH_NONE -
        KM_FIRST_FEATURE] = {.capability = "hash-none", .description = "the hash none", .key_use = KM_USE_SIGN},
};

const km_feature_row *km_feature_by_id(uint32_t id) {
    return id >= KM_FIRST_FEATURE && id < KM_FEATURE_LIMIT ? &rows[id - KM_FIRST_FEATURE] : NULL;
}
