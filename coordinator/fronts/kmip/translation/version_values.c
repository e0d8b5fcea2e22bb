#include "coordinator/fronts/kmip/translation/version_values.h"

#include "common/objects/key_format.h"
#include "coordinator/fronts/kmip/exchange/protocol_versions.h"

#define FIRST_VENDOR_VALUE 0x80000000U

// Each version numbered its new values after the earlier ones. Only the enumerations that an object can hold are
// listed.
#define FROM(version, tag, value) \
    { KM_KMIP_##version, KM_TAG_##tag, KM_KMIP_##tag##_##value }
static const struct {
    unsigned version;
    uint32_t tag, first;
} new_values[] = {
    FROM(1_2, CRYPTOGRAPHIC_ALGORITHM, EC),
    FROM(1_2, HASHING_ALGORITHM, SHA_512_224),
    FROM(1_2, LINK_TYPE, PARENT_LINK),
    FROM(1_2, RECOMMENDED_CURVE, SECP112R1),
    FROM(1_3, CRYPTOGRAPHIC_ALGORITHM, ONE_TIME_PAD),
    FROM(1_3, KEY_FORMAT_TYPE, TRANSPARENT_EC_PRIVATE_KEY),
    FROM(1_4, BLOCK_CIPHER_MODE, AEAD),
    FROM(1_4, CRYPTOGRAPHIC_ALGORITHM, CHACHA20),
    FROM(1_4, DIGITAL_SIGNATURE_ALGORITHM, SHA3_256_WITH_RSA_ENCRYPTION),
    FROM(1_4, HASHING_ALGORITHM, SHA3_224),
    FROM(1_4, KEY_FORMAT_TYPE, PKCS_12),
    FROM(1_4, KEY_ROLE_TYPE, DUKPT),
    FROM(1_4, LINK_TYPE, PKCS_12_CERTIFICATE_LINK),
    FROM(2_0, CRYPTOGRAPHIC_ALGORITHM, ARIA),
    FROM(2_0, KEY_FORMAT_TYPE, PKCS_10),
    FROM(2_0, LINK_TYPE, WRAPPING_KEY_LINK),
    FROM(2_0, RECOMMENDED_CURVE, CURVE25519),
};

bool km_kmip_version_has_value(unsigned version, uint32_t tag, uint32_t value) {
    for (size_t i = 0; i < KM_COUNT(new_values) && value < FIRST_VENDOR_VALUE; i++)
        if (version < new_values[i].version && tag == new_values[i].tag && value >= new_values[i].first)
            return false;
    return true;
}

uint32_t km_kmip_version_usage_mask(unsigned version, uint32_t mask) {
    const uint32_t added_in_2 =
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_AUTHENTICATE | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_UNRESTRICTED |
        KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_FPE_ENCRYPT | KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_FPE_DECRYPT;
    return version < KM_KMIP_2_0 ? mask & ~added_in_2 : mask;
}

uint32_t km_kmip_version_key_format(unsigned version, uint32_t format) {
    return version < KM_KMIP_2_0 ? format : km_key_format_successor(format);
}
