#include "common/objects/attribute_rules.h"

static const km_attribute_field_rule name[] = {
    {.tag = KM_TAG_NAME_VALUE, .type = KM_TTLV_TEXT, .required = true},
    {.tag = KM_TAG_NAME_TYPE, .type = KM_TTLV_ENUMERATION, .required = true},
    {0},
};

static const km_attribute_field_rule alternative_name[] = {
    {.tag = KM_TAG_ALTERNATIVE_NAME_VALUE, .type = KM_TTLV_TEXT, .required = true},
    {.tag = KM_TAG_ALTERNATIVE_NAME_TYPE, .type = KM_TTLV_ENUMERATION, .required = true},
    {0},
};

static const km_attribute_field_rule application_information[] = {
    {.tag = KM_TAG_APPLICATION_NAMESPACE, .type = KM_TTLV_TEXT, .required = true},
    {.tag = KM_TAG_APPLICATION_DATA, .type = KM_TTLV_TEXT},
    {0},
};

static const km_attribute_field_rule link_fields[] = {
    {.tag = KM_TAG_LINK_TYPE, .type = KM_TTLV_ENUMERATION, .required = true},
    {.tag = KM_TAG_LINKED_OBJECT_IDENTIFIER, .type = KM_TTLV_TEXT, .required = true},
    {0},
};

static const km_attribute_field_rule parameters[] = {
    {.tag = KM_TAG_BLOCK_CIPHER_MODE, .type = KM_TTLV_ENUMERATION},
    {.tag = KM_TAG_PADDING_METHOD, .type = KM_TTLV_ENUMERATION},
    {.tag = KM_TAG_HASHING_ALGORITHM, .type = KM_TTLV_ENUMERATION},
    {.tag = KM_TAG_KEY_ROLE_TYPE, .type = KM_TTLV_ENUMERATION},
    {.tag = KM_TAG_DIGITAL_SIGNATURE_ALGORITHM, .type = KM_TTLV_ENUMERATION, .first_version = 12},
    {.tag = KM_TAG_CRYPTOGRAPHIC_ALGORITHM, .type = KM_TTLV_ENUMERATION, .first_version = 12},
    {.tag = KM_TAG_RANDOM_IV, .type = KM_TTLV_BOOLEAN, .first_version = 12},
    {.tag = KM_TAG_IV_LENGTH, .type = KM_TTLV_INTEGER, .first_version = 12},
    {.tag = KM_TAG_TAG_LENGTH, .type = KM_TTLV_INTEGER, .first_version = 12},
    {.tag = KM_TAG_FIXED_FIELD_LENGTH, .type = KM_TTLV_INTEGER, .first_version = 12},
    {.tag = KM_TAG_INVOCATION_FIELD_LENGTH, .type = KM_TTLV_INTEGER, .first_version = 12},
    {.tag = KM_TAG_COUNTER_LENGTH, .type = KM_TTLV_INTEGER, .first_version = 12},
    {.tag = KM_TAG_INITIAL_COUNTER_VALUE, .type = KM_TTLV_INTEGER, .first_version = 12},
    {.tag = KM_TAG_SALT_LENGTH, .type = KM_TTLV_INTEGER, .first_version = 14},
    {.tag = KM_TAG_MASK_GENERATOR, .type = KM_TTLV_ENUMERATION, .first_version = 14},
    {.tag = KM_TAG_MASK_GENERATOR_HASHING_ALGORITHM, .type = KM_TTLV_ENUMERATION, .first_version = 14},
    {.tag = KM_TAG_P_SOURCE, .type = KM_TTLV_BYTES, .first_version = 14},
    {.tag = KM_TAG_TRAILER_FIELD, .type = KM_TTLV_INTEGER, .first_version = 14},
    {0},
};

static const km_attribute_field_rule domain_parameters[] = {
    {.tag = KM_TAG_QLENGTH, .type = KM_TTLV_INTEGER},
    {.tag = KM_TAG_RECOMMENDED_CURVE, .type = KM_TTLV_ENUMERATION},
    {0},
};

static const km_attribute_field_rule digest[] = {
    {.tag = KM_TAG_HASHING_ALGORITHM, .type = KM_TTLV_ENUMERATION, .required = true},
    {.tag = KM_TAG_DIGEST_VALUE, .type = KM_TTLV_BYTES},
    {.tag = KM_TAG_KEY_FORMAT_TYPE, .type = KM_TTLV_ENUMERATION, .first_version = 11},
    {0},
};

static const km_attribute_field_rule generator[] = {
    {.tag = KM_TAG_RNG_ALGORITHM, .type = KM_TTLV_ENUMERATION, .required = true},
    {.tag = KM_TAG_CRYPTOGRAPHIC_ALGORITHM, .type = KM_TTLV_ENUMERATION},
    {.tag = KM_TAG_CRYPTOGRAPHIC_LENGTH, .type = KM_TTLV_INTEGER},
    {.tag = KM_TAG_HASHING_ALGORITHM, .type = KM_TTLV_ENUMERATION},
    {.tag = KM_TAG_DRBG_ALGORITHM, .type = KM_TTLV_ENUMERATION},
    {.tag = KM_TAG_RECOMMENDED_CURVE, .type = KM_TTLV_ENUMERATION},
    {.tag = KM_TAG_FIPS186_VARIATION, .type = KM_TTLV_ENUMERATION},
    {.tag = KM_TAG_PREDICTION_RESISTANCE, .type = KM_TTLV_BOOLEAN},
    {0},
};

static const km_attribute_field_rule revocation_reason[] = {
    {.tag = KM_TAG_REVOCATION_REASON_CODE, .type = KM_TTLV_ENUMERATION, .required = true},
    {.tag = KM_TAG_REVOCATION_MESSAGE, .type = KM_TTLV_TEXT},
    {0},
};

static const km_attribute_field_rule certificate_identifier[] = {
    {.tag = KM_TAG_ISSUER, .type = KM_TTLV_TEXT, .required = true},
    {.tag = KM_TAG_SERIAL_NUMBER, .type = KM_TTLV_TEXT},
    {0},
};

static const km_attribute_field_rule certificate_subject[] = {
    {.tag = KM_TAG_CERTIFICATE_SUBJECT_DISTINGUISHED_NAME, .type = KM_TTLV_TEXT, .required = true},
    {.tag = KM_TAG_CERTIFICATE_SUBJECT_ALTERNATIVE_NAME, .type = KM_TTLV_TEXT, .multiple = true},
    {0},
};

static const km_attribute_field_rule certificate_issuer[] = {
    {.tag = KM_TAG_CERTIFICATE_ISSUER_DISTINGUISHED_NAME, .type = KM_TTLV_TEXT, .required = true},
    {.tag = KM_TAG_CERTIFICATE_ISSUER_ALTERNATIVE_NAME, .type = KM_TTLV_TEXT, .multiple = true},
    {0},
};

static const km_attribute_field_rule x509_identifier[] = {
    {.tag = KM_TAG_ISSUER_DISTINGUISHED_NAME, .type = KM_TTLV_BYTES, .required = true},
    {.tag = KM_TAG_CERTIFICATE_SERIAL_NUMBER, .type = KM_TTLV_BYTES, .required = true},
    {0},
};

static const km_attribute_field_rule x509_subject[] = {
    {.tag = KM_TAG_SUBJECT_DISTINGUISHED_NAME, .type = KM_TTLV_BYTES, .required = true},
    {.tag = KM_TAG_SUBJECT_ALTERNATIVE_NAME, .type = KM_TTLV_BYTES, .multiple = true},
    {0},
};

static const km_attribute_field_rule x509_issuer[] = {
    {.tag = KM_TAG_ISSUER_DISTINGUISHED_NAME, .type = KM_TTLV_BYTES, .required = true},
    {.tag = KM_TAG_ISSUER_ALTERNATIVE_NAME, .type = KM_TTLV_BYTES, .multiple = true},
    {0},
};

static const km_attribute_field_rule usage_limits[] = {
    {.tag = KM_TAG_USAGE_LIMITS_TOTAL, .type = KM_TTLV_LONG_INTEGER},
    {.tag = KM_TAG_USAGE_LIMITS_COUNT, .type = KM_TTLV_LONG_INTEGER},
    {.tag = KM_TAG_USAGE_LIMITS_UNIT, .type = KM_TTLV_ENUMERATION},
    {0},
};

static const km_attribute_field_rule value_location[] = {
    {.tag = KM_TAG_KEY_VALUE_LOCATION_VALUE, .type = KM_TTLV_TEXT, .required = true},
    {.tag = KM_TAG_KEY_VALUE_LOCATION_TYPE, .type = KM_TTLV_ENUMERATION, .required = true},
    {0},
};

static const km_attribute_field_rule rotate_name[] = {
    {.tag = KM_TAG_ROTATE_NAME_VALUE, .type = KM_TTLV_TEXT, .required = true},
    {.tag = KM_TAG_ROTATE_NAME_TYPE, .type = KM_TTLV_ENUMERATION, .required = true},
    {0},
};

// A row has the tag, the name in KMIP 1.x, the type, who sets it, the first version, and then any further fields.
#define ROW(name, spaced, kind, who, ...)                                                               \
    {                                                                                                   \
        .tag = KM_TAG_##name, .spaced_name = (spaced), .type = KM_TTLV_##kind, .setting = KM_SET_##who, \
        .first_version = __VA_ARGS__                                                                    \
    }
// KMIP 2.0 has an attribute for each part of a certificate's subject and issuer.
#define NAME_PART(part)                                                           \
    ROW(CERTIFICATE_SUBJECT_##part, NULL, TEXT, BY_SERVER, 20, .multiple = true), \
        ROW(CERTIFICATE_ISSUER_##part, NULL, TEXT, BY_SERVER, 20, .multiple = true)

const km_attribute_rule km_attribute_rules[] = {
    // What the object is. A key's name and its object_state stand for the first two, which are never in a list.
    ROW(UNIQUE_IDENTIFIER, "Unique Identifier", TEXT, BY_SERVER, 10),
    ROW(STATE, "State", ENUMERATION, BY_SERVER, 10),
    ROW(SHORT_UNIQUE_IDENTIFIER, NULL, BYTES, BY_SERVER, 20),
    ROW(OBJECT_TYPE, "Object Type", ENUMERATION, AT_CREATION, 10),
    ROW(CRYPTOGRAPHIC_ALGORITHM, "Cryptographic Algorithm", ENUMERATION, AT_CREATION, 10),
    ROW(CRYPTOGRAPHIC_LENGTH, "Cryptographic Length", INTEGER, AT_CREATION, 10),
    ROW(CRYPTOGRAPHIC_DOMAIN_PARAMETERS, "Cryptographic Domain Parameters", STRUCTURE, AT_CREATION, 10,
        .fields = domain_parameters),
    ROW(KEY_FORMAT_TYPE, NULL, ENUMERATION, AT_CREATION, 20),
    ROW(OPAQUE_DATA_TYPE, NULL, ENUMERATION, AT_CREATION, 20),
    ROW(SECRET_DATA_TYPE, NULL, ENUMERATION, AT_CREATION, KM_ATTRIBUTE_NO_VERSION),
    ROW(DIGEST, "Digest", STRUCTURE, BY_SERVER, 10, .fields = digest, .multiple = true),
    ROW(RANDOM_NUMBER_GENERATOR, "Random Number Generator", STRUCTURE, AT_CREATION, 13, .fields = generator),
    ROW(NIST_KEY_TYPE, NULL, ENUMERATION, ONCE, 20, .multiple = true),
    ROW(KEY_VALUE_PRESENT, "Key Value Present", BOOLEAN, BY_SERVER, 12),
    ROW(PROTECTION_STORAGE_MASK, NULL, INTEGER, BY_SERVER, 20),

    // How it may be used.
    ROW(CRYPTOGRAPHIC_USAGE_MASK, "Cryptographic Usage Mask", INTEGER, ONCE, 10),
    ROW(CRYPTOGRAPHIC_PARAMETERS, "Cryptographic Parameters", STRUCTURE, ANY_TIME, 10, .fields = parameters,
        .multiple = true),
    // The standard lets Sensitive and Extractable change. But a client that fetches its key would lose it at once.
    ROW(SENSITIVE, "Sensitive", BOOLEAN, AT_CREATION, 14),
    ROW(ALWAYS_SENSITIVE, "Always Sensitive", BOOLEAN, BY_SERVER, 14),
    ROW(EXTRACTABLE, "Extractable", BOOLEAN, AT_CREATION, 14),
    ROW(NEVER_EXTRACTABLE, "Never Extractable", BOOLEAN, BY_SERVER, 14),
    ROW(FRESH, "Fresh", BOOLEAN, AT_CREATION, 11),
    ROW(LEASE_TIME, "Lease Time", INTERVAL, BY_SERVER, 10),

    // Its life.
    ROW(INITIAL_DATE, "Initial Date", TIME, BY_SERVER, 10),
    ROW(ORIGINAL_CREATION_DATE, "Original Creation Date", TIME, ONCE, 12),
    ROW(LAST_CHANGE_DATE, "Last Change Date", TIME, BY_SERVER, 10),
    ROW(ACTIVATION_DATE, "Activation Date", TIME, WHILE_PRE_ACTIVE, 10),
    ROW(PROCESS_START_DATE, "Process Start Date", TIME, UNTIL_REACHED, 10),
    ROW(PROTECT_STOP_DATE, "Protect Stop Date", TIME, UNTIL_REACHED, 10),
    ROW(DEACTIVATION_DATE, "Deactivation Date", TIME, UNTIL_DEACTIVATED, 10),
    ROW(REVOCATION_REASON, "Revocation Reason", STRUCTURE, BY_REVOCATION, 10, .fields = revocation_reason),
    ROW(COMPROMISE_OCCURRENCE_DATE, "Compromise Occurrence Date", TIME, BY_REVOCATION, 10),
    ROW(COMPROMISE_DATE, "Compromise Date", TIME, BY_SERVER, 10),
    ROW(DESTROY_DATE, "Destroy Date", TIME, BY_SERVER, 10),
    ROW(ARCHIVE_DATE, "Archive Date", TIME, BY_SERVER, 10),

    // What callers say about it.
    ROW(NAME, "Name", STRUCTURE, ANY_TIME, 10, .fields = name, .multiple = true, .on_any_key = true),
    ROW(ALTERNATIVE_NAME, "Alternative Name", STRUCTURE, ANY_TIME, 12, .fields = alternative_name, .multiple = true,
        .on_any_key = true),
    ROW(OBJECT_GROUP, "Object Group", TEXT, ANY_TIME, 10, .multiple = true, .on_any_key = true),
    ROW(LINK, "Link", STRUCTURE, ANY_TIME, 10, .fields = link_fields, .multiple = true, .on_any_key = true),
    ROW(APPLICATION_SPECIFIC_INFORMATION, "Application Specific Information", STRUCTURE, ANY_TIME, 10,
        .fields = application_information, .multiple = true, .on_any_key = true),
    ROW(CONTACT_INFORMATION, "Contact Information", TEXT, ANY_TIME, 10, .on_any_key = true),
    ROW(DESCRIPTION, "Description", TEXT, ANY_TIME, 14, .on_any_key = true),
    ROW(COMMENT, "Comment", TEXT, ANY_TIME, 14, .on_any_key = true),
    ROW(PKCS_12_FRIENDLY_NAME, "PKCS#12 Friendly Name", TEXT, ANY_TIME, 14, .on_any_key = true),

    // Certificates.
    ROW(CERTIFICATE_TYPE, "Certificate Type", ENUMERATION, AT_CREATION, 10),
    ROW(CERTIFICATE_LENGTH, "Certificate Length", INTEGER, BY_SERVER, 11),
    ROW(DIGITAL_SIGNATURE_ALGORITHM, "Digital Signature Algorithm", ENUMERATION, BY_SERVER, 11, .multiple = true),
    ROW(CERTIFICATE_IDENTIFIER, "Certificate Identifier", STRUCTURE, BY_SERVER, 10, .fields = certificate_identifier,
        .last_version = 14),
    ROW(CERTIFICATE_SUBJECT, "Certificate Subject", STRUCTURE, BY_SERVER, 10, .fields = certificate_subject,
        .last_version = 14),
    ROW(CERTIFICATE_ISSUER, "Certificate Issuer", STRUCTURE, BY_SERVER, 10, .fields = certificate_issuer,
        .last_version = 14),
    ROW(X509_CERTIFICATE_IDENTIFIER, "X.509 Certificate Identifier", STRUCTURE, BY_SERVER, 11,
        .fields = x509_identifier),
    ROW(X509_CERTIFICATE_SUBJECT, "X.509 Certificate Subject", STRUCTURE, BY_SERVER, 11, .fields = x509_subject),
    ROW(X509_CERTIFICATE_ISSUER, "X.509 Certificate Issuer", STRUCTURE, BY_SERVER, 11, .fields = x509_issuer),
    NAME_PART(CN),
    NAME_PART(O),
    NAME_PART(OU),
    NAME_PART(EMAIL),
    NAME_PART(C),
    NAME_PART(ST),
    NAME_PART(L),
    NAME_PART(UID),
    NAME_PART(SERIAL_NUMBER),
    NAME_PART(TITLE),
    NAME_PART(DC),
    NAME_PART(DN_QUALIFIER),

    // What Keymill does not do. Its own policies decide on access, and many clients send a policy's name regardless.
    ROW(OPERATION_POLICY_NAME, "Operation Policy Name", TEXT, IGNORED, 10, .last_version = 14),
    ROW(USAGE_LIMITS, "Usage Limits", STRUCTURE, REFUSED, 10, .fields = usage_limits),
    ROW(KEY_VALUE_LOCATION, "Key Value Location", STRUCTURE, REFUSED, 12, .fields = value_location, .multiple = true),
    ROW(PROTECTION_LEVEL, NULL, ENUMERATION, REFUSED, 20),
    ROW(PROTECTION_PERIOD, NULL, INTERVAL, REFUSED, 20),
    ROW(QUANTUM_SAFE, NULL, BOOLEAN, REFUSED, 20),
    ROW(ROTATE_AUTOMATIC, NULL, BOOLEAN, REFUSED, 21),
    ROW(ROTATE_INTERVAL, NULL, LONG_INTEGER, REFUSED, 21),
    ROW(ROTATE_OFFSET, NULL, LONG_INTEGER, REFUSED, 21),
    ROW(ROTATE_NAME, NULL, STRUCTURE, REFUSED, 21, .fields = rotate_name),
    ROW(ROTATE_DATE, NULL, TIME, BY_SERVER, 21),
    ROW(ROTATE_GENERATION, NULL, INTEGER, BY_SERVER, 21),
    ROW(ROTATE_LATEST, NULL, BOOLEAN, BY_SERVER, 21),
};
const size_t km_attribute_rule_count = KM_COUNT(km_attribute_rules);

const km_attribute_rule *km_attribute_rule_of_tag(uint32_t tag) {
    for (size_t i = 0; i < km_attribute_rule_count; i++)
        if (km_attribute_rules[i].tag == tag)
            return &km_attribute_rules[i];
    return NULL;
}

const km_attribute_rule *km_attribute_rule_of_spaced_name(km_span spaced_name) {
    for (size_t i = 0; i < km_attribute_rule_count; i++)
        if (km_attribute_rules[i].spaced_name && km_span_is(spaced_name, km_attribute_rules[i].spaced_name))
            return &km_attribute_rules[i];
    return NULL;
}

const km_attribute_rule *km_attribute_rule_of(const Pb__Attribute *attribute) {
    for (size_t i = 0; !attribute->vendor[0] && i < km_attribute_rule_count; i++)
        if (km_attribute_is(attribute, km_attribute_rules[i].tag))
            return &km_attribute_rules[i];
    return NULL;
}

const km_attribute_field_rule *km_attribute_rule_field(const km_attribute_rule *rule, uint32_t tag) {
    for (const km_attribute_field_rule *field = rule->fields; field && field->tag; field++)
        if (field->tag == tag)
            return field;
    return NULL;
}
