#include "client/pkcs11/operations/mechanisms.h"

#include "common/base/limits.h"
#include "common/formats/protobuf.h"
#include "common/pkcs11/hashes.h"

#define HASH(name) PB__HASH_ALGORITHM__HASH_ALGORITHM_##name
#define SIGNS (CKF_SIGN | CKF_VERIFY)
#define ENCRYPTS (CKF_ENCRYPT | CKF_DECRYPT)

// clang-format off
#define PAIRS(mechanism, key) \
    {.type = (mechanism), .scheme = KM_CK_GENERATION, .uses = CKF_GENERATE_KEY_PAIR, .key_type = (key)}
#define SECRETS(mechanism, key) \
    {.type = (mechanism), .scheme = KM_CK_GENERATION, .uses = CKF_GENERATE, .key_type = (key)}
#define WITH_HASH(name) \
    {.type = CKM_##name, .scheme = KM_CK_HASHING, .uses = CKF_DIGEST, .hash = HASH(name)}, \
    {.type = CKM_##name##_RSA_PKCS, .scheme = KM_CK_PKCS1, .uses = SIGNS, .key_type = CKK_RSA, .hash = HASH(name)}, \
    {.type = CKM_##name##_RSA_PKCS_PSS, .scheme = KM_CK_PSS, .uses = SIGNS, .key_type = CKK_RSA, .hash = HASH(name)}, \
    {.type = CKM_ECDSA_##name, .scheme = KM_CK_ECDSA, .uses = SIGNS, .key_type = CKK_EC, .hash = HASH(name)}, \
    {.type = CKM_##name##_HMAC, .scheme = KM_CK_HMAC, .uses = SIGNS, .key_type = CKK_GENERIC_SECRET, .hash = HASH(name)}

const km_ck_mechanism km_ck_mechanisms[] = {
    {.type = CKM_ECDSA, .scheme = KM_CK_ECDSA, .uses = SIGNS, .key_type = CKK_EC},
    {.type = CKM_RSA_PKCS, .scheme = KM_CK_PKCS1, .uses = SIGNS, .key_type = CKK_RSA},
    {.type = CKM_RSA_PKCS_PSS, .scheme = KM_CK_PSS, .uses = SIGNS, .key_type = CKK_RSA},
    {.type = CKM_RSA_PKCS_OAEP, .scheme = KM_CK_OAEP, .uses = ENCRYPTS, .key_type = CKK_RSA},
    {.type = CKM_EDDSA, .scheme = KM_CK_EDDSA, .uses = SIGNS, .key_type = CKK_EC_EDWARDS},
    {.type = CKM_ECDH1_DERIVE, .scheme = KM_CK_ECDH, .uses = CKF_DERIVE, .key_type = CKK_EC},
    // The NIST curves have the cofactor 1, so this is the same.
    {.type = CKM_ECDH1_COFACTOR_DERIVE, .scheme = KM_CK_ECDH, .uses = CKF_DERIVE, .key_type = CKK_EC},
    {.type = CKM_AES_GCM, .scheme = KM_CK_GCM, .uses = ENCRYPTS, .key_type = CKK_AES},
    {.type = CKM_SHA_1, .scheme = KM_CK_HASHING, .uses = CKF_DIGEST, .hash = HASH(SHA1)},
    WITH_HASH(SHA224),
    WITH_HASH(SHA256),
    WITH_HASH(SHA384),
    WITH_HASH(SHA512),
    PAIRS(CKM_RSA_PKCS_KEY_PAIR_GEN, CKK_RSA),
    PAIRS(CKM_EC_KEY_PAIR_GEN, CKK_EC),
    PAIRS(CKM_EC_EDWARDS_KEY_PAIR_GEN, CKK_EC_EDWARDS),
    PAIRS(CKM_EC_MONTGOMERY_KEY_PAIR_GEN, CKK_EC_MONTGOMERY),
    SECRETS(CKM_AES_KEY_GEN, CKK_AES),
    SECRETS(CKM_GENERIC_SECRET_KEY_GEN, CKK_GENERIC_SECRET),
};
// clang-format on
const size_t km_ck_mechanism_count = KM_COUNT(km_ck_mechanisms);

const km_ck_mechanism *km_ck_mechanism_find(CK_MECHANISM_TYPE type) {
    for (size_t i = 0; i < km_ck_mechanism_count; i++)
        if (km_ck_mechanisms[i].type == type)
            return &km_ck_mechanisms[i];
    return NULL;
}

// The standard counts bits, but bytes for AES and HMAC.
CK_MECHANISM_INFO km_ck_mechanism_info(const km_ck_mechanism *mechanism) {
    CK_FLAGS flags = mechanism->uses | CKF_HW, curve_flags = CKF_EC_F_P | CKF_EC_NAMEDCURVE | CKF_EC_UNCOMPRESS;
    if (mechanism->scheme == KM_CK_HASHING)
        return (CK_MECHANISM_INFO){.flags = mechanism->uses};

    CK_ULONG unit = mechanism->scheme == KM_CK_GENERATION ? 8 : 1;
    switch (mechanism->key_type) {
    case CKK_RSA:
        return (CK_MECHANISM_INFO){.ulMinKeySize = 2048, .ulMaxKeySize = 4096, .flags = flags};
    case CKK_EC:
        return (CK_MECHANISM_INFO){.ulMinKeySize = 256, .ulMaxKeySize = 521, .flags = flags | curve_flags};
    case CKK_AES:
        return (CK_MECHANISM_INFO){.ulMinKeySize = 16, .ulMaxKeySize = 32, .flags = flags};
    case CKK_GENERIC_SECRET:
        return (CK_MECHANISM_INFO){
            .ulMinKeySize = KM_MIN_HMAC_KEY_BYTES * unit, .ulMaxKeySize = KM_MAX_HMAC_KEY_BYTES * unit, .flags = flags};
    default:
        return (CK_MECHANISM_INFO){.ulMinKeySize = 255, .ulMaxKeySize = 256, .flags = flags};
    }
}

// ---- Parameters

static const km_hash_type *hash_of(CK_MECHANISM_TYPE type) {
    const km_ck_mechanism *mechanism = km_ck_mechanism_find(type);
    return mechanism && mechanism->scheme == KM_CK_HASHING ? km_hash_type_by_id(mechanism->hash) : NULL;
}

// Only the hashes that the module has a mechanism for will do.
static const km_hash_type *mgf1_hash_of(CK_RSA_PKCS_MGF_TYPE mgf) {
    for (const km_hash_type *hash = km_hash_types; hash < km_hash_types + km_hash_type_count; hash++) {
        km_pkcs11_hash numbers = km_pkcs11_hash_of(hash);
        if (numbers.mgf1 == mgf)
            return hash_of(numbers.mechanism);
    }
    return NULL;
}

// The application's struct need not be aligned.
static bool copy_parameters(const CK_MECHANISM *given, void *out, size_t size) {
    return given->pParameter && given->ulParameterLen == size && memcpy(out, given->pParameter, size);
}

// Each of these gives what the parameters must be like, or NULL if they are.

static const char *read_pss(const CK_MECHANISM *given, km_ck_parameters *out) {
    enum { LONGEST_SALT_BYTES = 512 };
    CK_RSA_PKCS_PSS_PARAMS pss;
    if (!copy_parameters(given, &pss, sizeof pss))
        return "a CK_RSA_PKCS_PSS_PARAMS";
    const km_hash_type *hash = hash_of(pss.hashAlg);
    if (!hash || hash->import_only || (out->hash && out->hash != hash) || mgf1_hash_of(pss.mgf) != hash)
        return "one SHA-2 hash for the message and for MGF1";
    out->hash = hash;
    out->salt_bytes = (uint32_t)pss.sLen;
    return pss.sLen <= LONGEST_SALT_BYTES ? NULL : "a salt that fits the key";
}

// pkcs11-tool gives the source 0 when there is no label.
static const char *read_oaep(const CK_MECHANISM *given, km_ck_parameters *out) {
    enum { LONGEST_LABEL_BYTES = 1024 };
    CK_RSA_PKCS_OAEP_PARAMS oaep;
    if (!copy_parameters(given, &oaep, sizeof oaep))
        return "a CK_RSA_PKCS_OAEP_PARAMS";
    out->hash = hash_of(oaep.hashAlg);
    out->mgf1_hash = mgf1_hash_of(oaep.mgf);
    out->associated_data = (km_span){oaep.pSourceData, oaep.ulSourceDataLen};
    if (!out->hash || !out->mgf1_hash)
        return "hashes of SHA-1 or SHA-2";
    bool has_label =
        oaep.source == CKZ_DATA_SPECIFIED && oaep.pSourceData && oaep.ulSourceDataLen <= LONGEST_LABEL_BYTES;
    bool has_none = (oaep.source == CKZ_DATA_SPECIFIED || oaep.source == 0) && oaep.ulSourceDataLen == 0;
    return has_label || has_none ? NULL : "a label of at most 1,024 bytes";
}

static const char *read_gcm(const CK_MECHANISM *given, km_ck_parameters *out) {
    CK_GCM_PARAMS gcm;
    if (!copy_parameters(given, &gcm, sizeof gcm))
        return "a CK_GCM_PARAMS, with ulIvBits";
    if (!gcm.pIv || gcm.ulIvLen != KM_CK_GCM_IV_BYTES || gcm.ulTagBits != 8UL * KM_CK_GCM_TAG_BYTES)
        return "an IV of 12 bytes and a tag of 128 bits";
    out->iv = gcm.pIv;
    out->associated_data = (km_span){gcm.pAAD, gcm.ulAADLen};
    return (gcm.pAAD || gcm.ulAADLen == 0) && gcm.ulAADLen <= KM_MAX_ASSOCIATED_BYTES
               ? NULL
               : "at most 1 MiB of associated data";
}

static const char *read_ecdh(const CK_MECHANISM *given, km_ck_parameters *out) {
    CK_ECDH1_DERIVE_PARAMS ecdh;
    if (!copy_parameters(given, &ecdh, sizeof ecdh))
        return "a CK_ECDH1_DERIVE_PARAMS";
    out->peer_point = (km_span){ecdh.pPublicData, ecdh.ulPublicDataLen};
    return ecdh.kdf == CKD_NULL && ecdh.ulSharedDataLen == 0 && ecdh.pPublicData ? NULL : "a peer's point and CKD_NULL";
}

// Parameters select Ed25519ctx or Ed25519ph, unless they say neither, as some libraries always do.
static const char *read_eddsa(const CK_MECHANISM *given) {
    struct {
        CK_BBOOL prehashed;
        CK_ULONG context_bytes;
        CK_BYTE *context;
    } eddsa;
    bool is_pure = given->ulParameterLen == 0 ||
                   (copy_parameters(given, &eddsa, sizeof eddsa) && !eddsa.prehashed && eddsa.context_bytes == 0);
    return is_pure ? NULL : "no context and no prehashing";
}

static const char *read_parameters(const CK_MECHANISM *given, km_ck_parameters *out) {
    switch (out->mechanism->scheme) {
    case KM_CK_PSS:
        return read_pss(given, out);
    case KM_CK_OAEP:
        return read_oaep(given, out);
    case KM_CK_GCM:
        return read_gcm(given, out);
    case KM_CK_ECDH:
        return read_ecdh(given, out);
    case KM_CK_EDDSA:
        return read_eddsa(given);
    default:
        return given->ulParameterLen == 0 ? NULL : "no parameters";
    }
}

CK_RV km_ck_parameters_read(const km_ck_call *call, const CK_MECHANISM *given, CK_FLAGS use, km_ck_parameters *out) {
    if (!given)
        return CKR_ARGUMENTS_BAD;
    const km_ck_mechanism *mechanism = km_ck_mechanism_find(given->mechanism);
    if (!mechanism || !(mechanism->uses & use))
        return km_ck_fail(call, CKR_MECHANISM_INVALID, "the module does not have the mechanism 0x%lx for this",
                          given->mechanism);

    *out = (km_ck_parameters){.mechanism = mechanism,
                              .hash = mechanism->hash ? km_hash_type_by_id(mechanism->hash) : NULL};
    const char *needed = read_parameters(given, out);
    if (needed)
        return km_ck_fail(call, CKR_MECHANISM_PARAM_INVALID, "the mechanism 0x%lx takes %s", given->mechanism, needed);
    return CKR_OK;
}
