#include "common/objects/certificate_attributes.h"

#include <openssl/err.h>

#include "common/crypto/der.h"
#include "common/crypto/memory_bio.h"
#include "common/objects/attribute_check.h"

// The parts of a name beyond this many are only in the attributes that hold the whole name.
enum { MAX_NAME_PARTS = 32 };

typedef enum { SUBJECT, ISSUER, ROLE_COUNT } name_role;

typedef struct {
    int nid;
    uint32_t tags[ROLE_COUNT];
} name_part;

// clang-format off
#define PART(number, name) {.nid = (number), .tags = {KM_TAG_CERTIFICATE_SUBJECT_##name, KM_TAG_CERTIFICATE_ISSUER_##name}}
// clang-format on
static const name_part name_parts[] = {
    PART(NID_commonName, CN),
    PART(NID_organizationName, O),
    PART(NID_organizationalUnitName, OU),
    PART(NID_pkcs9_emailAddress, EMAIL),
    PART(NID_countryName, C),
    PART(NID_stateOrProvinceName, ST),
    PART(NID_localityName, L),
    PART(NID_userId, UID),
    PART(NID_serialNumber, SERIAL_NUMBER),
    PART(NID_title, TITLE),
    PART(NID_domainComponent, DC),
    PART(NID_dnQualifier, DN_QUALIFIER),
};

#define SIGNATURE(number, name) \
    { .nid = (number), .value = KM_KMIP_DIGITAL_SIGNATURE_ALGORITHM_##name }
static const struct {
    int nid;
    uint32_t value;
} signature_algorithms[] = {
    SIGNATURE(NID_md2WithRSAEncryption, MD2_WITH_RSA_ENCRYPTION),
    SIGNATURE(NID_md5WithRSAEncryption, MD5_WITH_RSA_ENCRYPTION),
    SIGNATURE(NID_sha1WithRSAEncryption, SHA_1_WITH_RSA_ENCRYPTION),
    SIGNATURE(NID_sha224WithRSAEncryption, SHA_224_WITH_RSA_ENCRYPTION),
    SIGNATURE(NID_sha256WithRSAEncryption, SHA_256_WITH_RSA_ENCRYPTION),
    SIGNATURE(NID_sha384WithRSAEncryption, SHA_384_WITH_RSA_ENCRYPTION),
    SIGNATURE(NID_sha512WithRSAEncryption, SHA_512_WITH_RSA_ENCRYPTION),
    SIGNATURE(NID_rsassaPss, RSASSA_PSS),
    SIGNATURE(NID_dsaWithSHA1, DSA_WITH_SHA_1),
    SIGNATURE(NID_dsa_with_SHA224, DSA_WITH_SHA224),
    SIGNATURE(NID_dsa_with_SHA256, DSA_WITH_SHA256),
    SIGNATURE(NID_ecdsa_with_SHA1, ECDSA_WITH_SHA_1),
    SIGNATURE(NID_ecdsa_with_SHA224, ECDSA_WITH_SHA224),
    SIGNATURE(NID_ecdsa_with_SHA256, ECDSA_WITH_SHA256),
    SIGNATURE(NID_ecdsa_with_SHA384, ECDSA_WITH_SHA384),
    SIGNATURE(NID_ecdsa_with_SHA512, ECDSA_WITH_SHA512),
    SIGNATURE(NID_RSA_SHA3_256, SHA3_256_WITH_RSA_ENCRYPTION),
    SIGNATURE(NID_RSA_SHA3_384, SHA3_384_WITH_RSA_ENCRYPTION),
    SIGNATURE(NID_RSA_SHA3_512, SHA3_512_WITH_RSA_ENCRYPTION),
};

// A name or a serial number. KMIP 1.0 has it as text, and later versions as DER.
typedef struct {
    Pb__AttributeValue *der, *text;
} two_forms;

static KM_RESULT take_forms(km_span der, BIO *printed, const char *what, km_arena *arena, two_forms *out) {
    km_span text = km_memory_bio_span(printed);
    if (KM_MAX(der.len, text.len) > KM_MAX_ATTRIBUTE_VALUE_BYTES)
        return km_fail(KM_INVALID, "the certificate's %s has more than %d bytes", what, KM_MAX_ATTRIBUTE_VALUE_BYTES);
    out->der = km_attribute_value_of_bytes(arena, KM_TTLV_BYTES, der);
    out->text = km_attribute_value_of_bytes(arena, KM_TTLV_TEXT, text);
    return KM_SUCCESS;
}

// RFC 2253's form escapes all that is not printable ASCII.
static KM_RESULT read_name(const X509_NAME *name, const char *what, km_arena *arena, two_forms *out) {
    km_span der = {0};
    KM_OPENSSL(BIO) printed = BIO_new(BIO_s_mem());
    if (!printed || !X509_NAME_get0_der(name, &der.data, &der.len) ||
        X509_NAME_print_ex(printed, name, 0, XN_FLAG_RFC2253) < 0) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "the certificate's %s is damaged", what);
    }
    return take_forms(der, printed, what, arena, out);
}

static KM_RESULT read_serial_number(const ASN1_INTEGER *serial, km_arena *arena, two_forms *out) {
    KM_AUTO(km_buffer) der = {0};
    uint8_t *encoded = NULL;
    int len = i2d_ASN1_INTEGER(serial, &encoded);
    KM_TRY(km_der_append_allocated(encoded, len, &der));

    KM_OPENSSL(BIO) printed = BIO_new(BIO_s_mem());
    KM_OPENSSL(BIGNUM) number = ASN1_INTEGER_to_BN(serial, NULL);
    if (!printed || !number || !BN_print(printed, number))
        return km_fail_openssl("print a serial number");
    return take_forms(km_buffer_span(&der), printed, "serial number", arena, out);
}

static Pb__Attribute *add_structure(km_attributes *list, uint32_t tag, uint32_t field, Pb__AttributeValue *value,
                                    km_arena *arena) {
    Pb__Attribute *attribute = km_attribute_new(arena, tag, NULL);
    km_attribute_add_field(arena, attribute, field, value);
    km_attributes_append(arena, list, attribute);
    return attribute;
}

// A part that is not text is left out, and so is one that a NUL would cut short.
static void add_name_part(const X509_NAME_ENTRY *entry, uint32_t tag, km_arena *arena, km_attributes *list) {
    uint8_t *text = NULL;
    int len = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(entry));
    if (len > 0 && len <= KM_MAX_ATTRIBUTE_VALUE_BYTES && !memchr(text, 0, (size_t)len)) {
        Pb__Attribute *attribute = km_attribute_new(
            arena, tag, km_attribute_value_of_bytes(arena, KM_TTLV_TEXT, (km_span){text, (size_t)len}));
        for (size_t i = 0; i < list->count; i++)
            attribute->index += km_attribute_is(list->items[i], tag);
        km_attributes_append(arena, list, attribute);
    }
    OPENSSL_free(text);
    ERR_clear_error();
}

static void add_name_parts(const X509_NAME *name, name_role role, km_arena *arena, km_attributes *list) {
    for (int i = 0; i < KM_MIN(X509_NAME_entry_count(name), MAX_NAME_PARTS); i++) {
        const X509_NAME_ENTRY *entry = X509_NAME_get_entry(name, i);
        int nid = OBJ_obj2nid(X509_NAME_ENTRY_get_object(entry));
        for (const name_part *part = name_parts; part < name_parts + KM_COUNT(name_parts); part++)
            if (part->nid == nid)
                add_name_part(entry, part->tags[role], arena, list);
    }
}

km_status km_certificate_add_attributes(const X509 *certificate, km_arena *arena, km_attributes *list) {
    two_forms subject = {0}, issuer = {0}, serial = {0};
    KM_TRY(read_name(X509_get_subject_name(certificate), "subject", arena, &subject));
    KM_TRY(read_name(X509_get_issuer_name(certificate), "issuer", arena, &issuer));
    KM_TRY(read_serial_number(X509_get0_serialNumber(certificate), arena, &serial));

    add_structure(list, KM_TAG_X509_CERTIFICATE_SUBJECT, KM_TAG_SUBJECT_DISTINGUISHED_NAME, subject.der, arena);
    add_structure(list, KM_TAG_X509_CERTIFICATE_ISSUER, KM_TAG_ISSUER_DISTINGUISHED_NAME, issuer.der, arena);
    Pb__Attribute *identifier =
        add_structure(list, KM_TAG_X509_CERTIFICATE_IDENTIFIER, KM_TAG_ISSUER_DISTINGUISHED_NAME, issuer.der, arena);
    km_attribute_add_field(arena, identifier, KM_TAG_CERTIFICATE_SERIAL_NUMBER, serial.der);

    add_structure(list, KM_TAG_CERTIFICATE_SUBJECT, KM_TAG_CERTIFICATE_SUBJECT_DISTINGUISHED_NAME, subject.text, arena);
    add_structure(list, KM_TAG_CERTIFICATE_ISSUER, KM_TAG_CERTIFICATE_ISSUER_DISTINGUISHED_NAME, issuer.text, arena);
    identifier = add_structure(list, KM_TAG_CERTIFICATE_IDENTIFIER, KM_TAG_ISSUER, issuer.text, arena);
    km_attribute_add_field(arena, identifier, KM_TAG_SERIAL_NUMBER, serial.text);

    add_name_parts(X509_get_subject_name(certificate), SUBJECT, arena, list);
    add_name_parts(X509_get_issuer_name(certificate), ISSUER, arena, list);
    for (size_t i = 0; i < KM_COUNT(signature_algorithms); i++)
        if (signature_algorithms[i].nid == X509_get_signature_nid(certificate))
            km_attributes_set_number(arena, list, KM_TAG_DIGITAL_SIGNATURE_ALGORITHM, KM_TTLV_ENUMERATION,
                                     signature_algorithms[i].value);
    return KM_SUCCESS;
}
