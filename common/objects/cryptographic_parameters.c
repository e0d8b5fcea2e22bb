#include "common/objects/cryptographic_parameters.h"

#define ALGORITHM(name) .algorithm = PB__MECHANISM_ALGORITHM__MECHANISM_ALGORITHM_##name
#define PADDING(name) .padding = PB__MECHANISM_PADDING__MECHANISM_PADDING_##name
#define HASH(name) .hash = PB__HASH_ALGORITHM__HASH_ALGORITHM_##name

// What one value of one of KMIP's enumerations says about the mechanism.
typedef struct {
    uint32_t tag, value;
    uint8_t algorithm, mode, padding, hash;
} meaning;

#define MEANS(parameter, name, ...) \
    { .tag = KM_TAG_##parameter, .value = KM_KMIP_##parameter##_##name, __VA_ARGS__ }

// A value that is not here is not supported.
// clang-format off
static const meaning meanings[] = {
    MEANS(BLOCK_CIPHER_MODE, GCM, .mode = PB__MECHANISM_MODE__MECHANISM_MODE_GCM),
    MEANS(BLOCK_CIPHER_MODE, CBC, .mode = PB__MECHANISM_MODE__MECHANISM_MODE_CBC),

    MEANS(CRYPTOGRAPHIC_ALGORITHM, AES,           ALGORITHM(AES)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, RSA,           ALGORITHM(RSA)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, ECDSA,         ALGORITHM(ECDSA)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, EC,            ALGORITHM(ECDSA)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, ED25519,       ALGORITHM(ED25519)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, HMAC_SHA1,     ALGORITHM(HMAC), HASH(SHA1)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, HMAC_SHA224,   ALGORITHM(HMAC), HASH(SHA224)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, HMAC_SHA256,   ALGORITHM(HMAC), HASH(SHA256)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, HMAC_SHA384,   ALGORITHM(HMAC), HASH(SHA384)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, HMAC_SHA512,   ALGORITHM(HMAC), HASH(SHA512)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, HMAC_SHA3_224, ALGORITHM(HMAC), HASH(SHA3_224)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, HMAC_SHA3_256, ALGORITHM(HMAC), HASH(SHA3_256)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, HMAC_SHA3_384, ALGORITHM(HMAC), HASH(SHA3_384)),
    MEANS(CRYPTOGRAPHIC_ALGORITHM, HMAC_SHA3_512, ALGORITHM(HMAC), HASH(SHA3_512)),

    MEANS(PADDING_METHOD, NONE,      PADDING(NONE)),
    MEANS(PADDING_METHOD, PKCS5,     PADDING(PKCS5)),
    MEANS(PADDING_METHOD, OAEP,      PADDING(OAEP)),
    MEANS(PADDING_METHOD, PSS,       PADDING(PSS)),
    MEANS(PADDING_METHOD, PKCS1V1_5, PADDING(PKCS1V15)),

    MEANS(HASHING_ALGORITHM, SHA_1,    HASH(SHA1)),
    MEANS(HASHING_ALGORITHM, SHA_224,  HASH(SHA224)),
    MEANS(HASHING_ALGORITHM, SHA_256,  HASH(SHA256)),
    MEANS(HASHING_ALGORITHM, SHA_384,  HASH(SHA384)),
    MEANS(HASHING_ALGORITHM, SHA_512,  HASH(SHA512)),
    MEANS(HASHING_ALGORITHM, SHA3_224, HASH(SHA3_224)),
    MEANS(HASHING_ALGORITHM, SHA3_256, HASH(SHA3_256)),
    MEANS(HASHING_ALGORITHM, SHA3_384, HASH(SHA3_384)),
    MEANS(HASHING_ALGORITHM, SHA3_512, HASH(SHA3_512)),

    // Those "with RSA encryption" name no padding here: see km_cryptographic_parameters_read.
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, SHA_1_WITH_RSA_ENCRYPTION,    ALGORITHM(RSA), HASH(SHA1)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, SHA_224_WITH_RSA_ENCRYPTION,  ALGORITHM(RSA), HASH(SHA224)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, SHA_256_WITH_RSA_ENCRYPTION,  ALGORITHM(RSA), HASH(SHA256)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, SHA_384_WITH_RSA_ENCRYPTION,  ALGORITHM(RSA), HASH(SHA384)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, SHA_512_WITH_RSA_ENCRYPTION,  ALGORITHM(RSA), HASH(SHA512)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, SHA3_256_WITH_RSA_ENCRYPTION, ALGORITHM(RSA), HASH(SHA3_256)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, SHA3_384_WITH_RSA_ENCRYPTION, ALGORITHM(RSA), HASH(SHA3_384)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, SHA3_512_WITH_RSA_ENCRYPTION, ALGORITHM(RSA), HASH(SHA3_512)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, RSASSA_PSS,                   ALGORITHM(RSA), PADDING(PSS)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, ECDSA_WITH_SHA_1,             ALGORITHM(ECDSA), HASH(SHA1)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, ECDSA_WITH_SHA224,            ALGORITHM(ECDSA), HASH(SHA224)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, ECDSA_WITH_SHA256,            ALGORITHM(ECDSA), HASH(SHA256)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, ECDSA_WITH_SHA384,            ALGORITHM(ECDSA), HASH(SHA384)),
    MEANS(DIGITAL_SIGNATURE_ALGORITHM, ECDSA_WITH_SHA512,            ALGORITHM(ECDSA), HASH(SHA512)),

    // KMIP has no other mask generator.
    MEANS(MASK_GENERATOR, MGF1),
};
// clang-format on

static const meaning *find_meaning(uint32_t tag, int64_t value) {
    for (const meaning *row = meanings; row < meanings + KM_COUNT(meanings); row++)
        if (row->tag == tag && row->value == value)
            return row;
    return NULL;
}

// `enumeration` is the tag whose values the field has.
static KM_RESULT read_meaning(const km_ttlv *field, uint32_t enumeration, const meaning **out) {
    KM_TRY(km_ttlv_check_type(field, KM_TTLV_ENUMERATION));
    *out = find_meaning(enumeration, field->number);
    if (*out)
        return KM_SUCCESS;

    const char *parameter = km_kmip_tag_name(field->tag);
    const char *name = km_kmip_value_name(enumeration, (uint32_t)field->number);
    if (name)
        return km_fail(KM_UNSUPPORTED, "the %s %s is not supported", parameter, name);
    return km_fail(KM_UNSUPPORTED, "the %s 0x%08x is not supported", parameter, (unsigned)field->number);
}

// False if another parameter has given the field another value.
static bool merge(uint32_t *field, uint32_t value) {
    if (*field == 0)
        *field = value;
    return value == 0 || *field == value;
}

static KM_RESULT read_enumeration(const km_ttlv *field, km_mechanism *out) {
    const meaning *row = NULL;
    KM_TRY(read_meaning(field, field->tag, &row));
    if (!merge(&out->algorithm, row->algorithm) || !merge(&out->mode, row->mode) ||
        !merge(&out->padding, row->padding) || !merge(&out->hash, row->hash))
        return km_fail(KM_INVALID, "the %s contradicts another of the CryptographicParameters",
                       km_kmip_tag_name(field->tag));
    return KM_SUCCESS;
}

static KM_RESULT read_mgf1_hash(const km_ttlv *field, km_mechanism *out) {
    const meaning *row = NULL;
    KM_TRY(read_meaning(field, KM_TAG_HASHING_ALGORITHM, &row));
    out->mgf1_hash = row->hash;
    return KM_SUCCESS;
}

static KM_RESULT read_size(const km_ttlv *field, uint32_t *out) {
    KM_TRY(km_ttlv_check_type(field, KM_TTLV_INTEGER));
    if (field->number < 0)
        return km_fail(KM_INVALID, "the %s cannot be negative", km_kmip_tag_name(field->tag));
    *out = (uint32_t)field->number;
    return KM_SUCCESS;
}

// The specification counts bits, but ovh/kmip-go, and so OpenBao, counts bytes. No nonce has fewer than 64 bits.
static KM_RESULT read_iv_length(const km_ttlv *field, km_mechanism *out) {
    KM_TRY(read_size(field, &out->nonce_bytes));
    if (out->nonce_bytes < KM_MIN_GCM_NONCE_BYTES * 8)
        return KM_SUCCESS;
    if (out->nonce_bytes % 8 != 0)
        return km_fail(KM_UNSUPPORTED, "an IVLength of %u bits is not a whole number of bytes", out->nonce_bytes);
    out->nonce_bytes /= 8;
    return KM_SUCCESS;
}

// PSS has one trailer: the byte 0xbc, which RFC 8017 numbers 1.
static KM_RESULT check_trailer(const km_ttlv *field) {
    KM_TRY(km_ttlv_check_type(field, KM_TTLV_INTEGER));
    if (field->number != 0xbc && field->number != 1)
        return km_fail(KM_UNSUPPORTED, "the only TrailerField that is supported is 0xbc");
    return KM_SUCCESS;
}

static KM_RESULT read_field(const km_ttlv *field, km_mechanism *out) {
    switch (field->tag) {
    case KM_TAG_BLOCK_CIPHER_MODE:
    case KM_TAG_CRYPTOGRAPHIC_ALGORITHM:
    case KM_TAG_PADDING_METHOD:
    case KM_TAG_HASHING_ALGORITHM:
    case KM_TAG_DIGITAL_SIGNATURE_ALGORITHM:
    case KM_TAG_MASK_GENERATOR:
        return read_enumeration(field, out);
    case KM_TAG_MASK_GENERATOR_HASHING_ALGORITHM:
        return read_mgf1_hash(field, out);
    case KM_TAG_IV_LENGTH:
        return read_iv_length(field, out);
    case KM_TAG_TAG_LENGTH:
        return read_size(field, &out->tag_bytes);
    case KM_TAG_SALT_LENGTH:
        out->salt = PB__SALT__SALT_EXACT;
        return read_size(field, &out->salt_bytes);
    case KM_TAG_RANDOM_IV:
        KM_TRY(km_ttlv_check_type(field, KM_TTLV_BOOLEAN));
        out->nonce_source =
            field->number ? PB__NONCE_SOURCE__NONCE_SOURCE_SERVER : PB__NONCE_SOURCE__NONCE_SOURCE_CALLER;
        return KM_SUCCESS;
    case KM_TAG_P_SOURCE:
        KM_TRY(km_ttlv_check_type(field, KM_TTLV_BYTES));
        out->label = field->bytes;
        return KM_SUCCESS;
    case KM_TAG_TRAILER_FIELD:
        return check_trailer(field);
    case KM_TAG_KEY_ROLE_TYPE: // It says what a key is for, and changes no result.
        return km_ttlv_check_type(field, KM_TTLV_ENUMERATION);
    default: {
        KM_AUTO(km_arena) arena = {0};
        return km_fail(KM_UNSUPPORTED, "the cryptographic parameter %s is not supported",
                       km_kmip_tag_text(field->tag, &arena));
    }
    }
}

km_status km_cryptographic_parameters_read(const km_ttlv *parameters, km_mechanism *out) {
    *out = (km_mechanism){0};
    for (const km_ttlv *field = parameters ? parameters->first : NULL; field; field = field->next) {
        KM_TRY(read_field(field, out));
        if (km_ttlv_find(parameters, field->tag) != field)
            return km_fail(KM_INVALID, "the CryptographicParameters have %s twice", km_kmip_tag_name(field->tag));
    }

    // "SHA-256 with RSA encryption" means PKCS#1 v1.5, but PyKMIP's callers use it to name the hash of PSS too.
    bool is_rsa = out->algorithm == PB__MECHANISM_ALGORITHM__MECHANISM_ALGORITHM_RSA;
    if (is_rsa && !out->padding && km_ttlv_find(parameters, KM_TAG_DIGITAL_SIGNATURE_ALGORITHM))
        out->padding = PB__MECHANISM_PADDING__MECHANISM_PADDING_PKCS1V15;
    return KM_SUCCESS;
}

static const km_ttlv *parameters_of(km_attributes attributes, km_arena *arena) {
    const Pb__Attribute *first = NULL;
    for (size_t i = 0; i < attributes.count; i++) {
        const Pb__Attribute *each = attributes.items[i];
        if (km_attribute_is(each, KM_TAG_CRYPTOGRAPHIC_PARAMETERS) && (!first || each->index < first->index))
            first = each;
    }

    km_ttlv *parameters = km_ttlv_add_structure(arena, NULL, KM_TAG_CRYPTOGRAPHIC_PARAMETERS);
    for (size_t i = 0; first && i < first->n_fields; i++) {
        uint32_t tag = km_kmip_tag_of(km_span_of(first->fields[i]->name));
        km_attribute_value_write(arena, parameters, tag, first->fields[i]->value);
    }
    return parameters;
}

// One attribute serves both uses of an AES key, so each takes only the fields that concern it.
km_status km_cryptographic_parameters_of_object(km_attributes attributes, const km_key_type *type, unsigned key_use,
                                                km_arena *arena, km_mechanism *out) {
    KM_TRY(km_cryptographic_parameters_read(parameters_of(attributes, arena), out));
    if (key_use == KM_USE_OBJECT_HMAC) {
        // The algorithm of an HMAC key names a hash too.
        int64_t algorithm = km_attributes_number(attributes, KM_TAG_CRYPTOGRAPHIC_ALGORITHM);
        const meaning *own = find_meaning(KM_TAG_CRYPTOGRAPHIC_ALGORITHM, algorithm);
        *out = (km_mechanism){.hash = out->hash || !own ? out->hash : own->hash};
    } else if (!type->is_asymmetric) {
        out->hash = 0;
        if (out->algorithm == PB__MECHANISM_ALGORITHM__MECHANISM_ALGORITHM_HMAC)
            out->algorithm = 0;
    }
    return KM_SUCCESS;
}
