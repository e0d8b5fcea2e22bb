#include "common/pkcs11/hashes.h"

#include "common/formats/protobuf.h"

// PKCS#11 3.0 added SHA-3, and p11-kit's header of Debian 12 predates it.
enum { P11_SHA3_256 = 0x2B0, P11_SHA3_224 = 0x2B5, P11_SHA3_384 = 0x2C0, P11_SHA3_512 = 0x2D0 };
enum { MGF1_SHA3_224 = 6, MGF1_SHA3_256, MGF1_SHA3_384, MGF1_SHA3_512 };

static const km_pkcs11_hash hashes[] = {
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA224] = {.mechanism = CKM_SHA224, .mgf1 = CKG_MGF1_SHA224},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA256] = {.mechanism = CKM_SHA256, .mgf1 = CKG_MGF1_SHA256},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA384] = {.mechanism = CKM_SHA384, .mgf1 = CKG_MGF1_SHA384},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA512] = {.mechanism = CKM_SHA512, .mgf1 = CKG_MGF1_SHA512},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_224] = {.mechanism = P11_SHA3_224, .mgf1 = MGF1_SHA3_224},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_256] = {.mechanism = P11_SHA3_256, .mgf1 = MGF1_SHA3_256},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_384] = {.mechanism = P11_SHA3_384, .mgf1 = MGF1_SHA3_384},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA3_512] = {.mechanism = P11_SHA3_512, .mgf1 = MGF1_SHA3_512},
    [PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA1] = {.mechanism = CKM_SHA_1, .mgf1 = CKG_MGF1_SHA1},
};

km_pkcs11_hash km_pkcs11_hash_of(const km_hash_type *hash) {
    return hash->id < KM_COUNT(hashes) ? hashes[hash->id] : (km_pkcs11_hash){0};
}
