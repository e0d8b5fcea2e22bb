#include "client/pkcs11/objects/attributes.h"

#include "client/pkcs11/objects/der_parts.h"
#include "common/crypto/der.h"

enum {
    RSA_PUBLIC = 1,
    RSA_PRIVATE = 2,
    CURVE_PUBLIC = 4,
    CURVE_PRIVATE = 8,
    SECRET = 16,
    CERTIFICATE = 32,

    RSA = RSA_PUBLIC | RSA_PRIVATE,
    CURVE = CURVE_PUBLIC | CURVE_PRIVATE,
    PUBLIC = RSA_PUBLIC | CURVE_PUBLIC,
    PRIVATE = RSA_PRIVATE | CURVE_PRIVATE,
    KEY = PUBLIC | PRIVATE | SECRET,
    ANY = KEY | CERTIFICATE,
};

#define BOOLEAN(attribute, sorts) .type = (attribute), .form = KM_CK_BOOLEAN, .holders = (sorts)
#define NUMBER(attribute, sorts) .type = (attribute), .form = KM_CK_NUMBER, .holders = (sorts)
#define BYTES(attribute, sorts) .type = (attribute), .form = KM_CK_BYTES, .holders = (sorts)

// What applications search by most comes first.
static const km_ck_attribute_rule rules[] = {
    {NUMBER(CKA_CLASS, ANY)},
    {BYTES(CKA_ID, ANY)},
    {BYTES(CKA_LABEL, ANY)},
    {BOOLEAN(CKA_TOKEN, ANY)},
    {BOOLEAN(CKA_PRIVATE, ANY)},
    {BOOLEAN(CKA_MODIFIABLE, ANY), .unless_flag = KM_CK_NO_MODIFY},
    {BOOLEAN(CKA_COPYABLE, ANY)},
    {BOOLEAN(CKA_DESTROYABLE, ANY)},
    {BYTES(CKA_START_DATE, ANY)},
    {BYTES(CKA_END_DATE, ANY)},
    {BYTES(CKA_SUBJECT, PUBLIC | PRIVATE | CERTIFICATE)},
    {BYTES(CKA_PUBLIC_KEY_INFO, PUBLIC | PRIVATE | CERTIFICATE)},
    {BYTES(CKA_VALUE, CURVE_PRIVATE | SECRET | CERTIFICATE)},
    {BOOLEAN(CKA_TRUSTED, PUBLIC | SECRET | CERTIFICATE)},

    {NUMBER(CKA_KEY_TYPE, KEY)},
    {BOOLEAN(CKA_SIGN, PRIVATE | SECRET), .unless_flag = KM_CK_NO_SIGN},
    {BOOLEAN(CKA_VERIFY, PUBLIC | SECRET), .unless_flag = KM_CK_NO_VERIFY},
    {BOOLEAN(CKA_ENCRYPT, PUBLIC | SECRET), .unless_flag = KM_CK_NO_ENCRYPT},
    {BOOLEAN(CKA_DECRYPT, PRIVATE | SECRET), .unless_flag = KM_CK_NO_DECRYPT},
    {BOOLEAN(CKA_DERIVE, KEY), .unless_flag = KM_CK_NO_DERIVE},
    {BOOLEAN(CKA_SIGN_RECOVER, PRIVATE)},
    {BOOLEAN(CKA_VERIFY_RECOVER, PUBLIC)},
    {BOOLEAN(CKA_WRAP, PUBLIC | SECRET)},
    {BOOLEAN(CKA_UNWRAP, PRIVATE | SECRET)},
    {BOOLEAN(CKA_SENSITIVE, PRIVATE | SECRET), .unless_flag = KM_CK_READABLE},
    {BOOLEAN(CKA_EXTRACTABLE, PRIVATE | SECRET)},
    {BOOLEAN(CKA_WRAP_WITH_TRUSTED, PRIVATE | SECRET)},
    {BOOLEAN(CKA_ALWAYS_AUTHENTICATE, PRIVATE)},
    {BOOLEAN(CKA_ALWAYS_SENSITIVE, PRIVATE | SECRET), .set_by_token = true},
    {BOOLEAN(CKA_NEVER_EXTRACTABLE, PRIVATE | SECRET), .set_by_token = true},
    {BOOLEAN(CKA_LOCAL, KEY), .set_by_token = true},
    {NUMBER(CKA_KEY_GEN_MECHANISM, KEY), .set_by_token = true},

    {BYTES(CKA_MODULUS, RSA)},
    {NUMBER(CKA_MODULUS_BITS, RSA)},
    {BYTES(CKA_PUBLIC_EXPONENT, RSA)},
    {BYTES(CKA_PRIVATE_EXPONENT, RSA_PRIVATE)},
    {BYTES(CKA_PRIME_1, RSA_PRIVATE)},
    {BYTES(CKA_PRIME_2, RSA_PRIVATE)},
    {BYTES(CKA_EXPONENT_1, RSA_PRIVATE)},
    {BYTES(CKA_EXPONENT_2, RSA_PRIVATE)},
    {BYTES(CKA_COEFFICIENT, RSA_PRIVATE)},
    {BYTES(CKA_EC_PARAMS, CURVE)},
    // The standard gives a private key no point, but libp11 asks there if it finds no public object.
    {BYTES(CKA_EC_POINT, CURVE)},
    {NUMBER(CKA_VALUE_LEN, SECRET)},

    {NUMBER(CKA_CERTIFICATE_TYPE, CERTIFICATE)},
    {NUMBER(CKA_CERTIFICATE_CATEGORY, CERTIFICATE)},
    {NUMBER(CKA_JAVA_MIDP_SECURITY_DOMAIN, CERTIFICATE)},
    {BYTES(CKA_ISSUER, CERTIFICATE)},
    {BYTES(CKA_SERIAL_NUMBER, CERTIFICATE)},
    {BYTES(CKA_URL, CERTIFICATE)},
    {BYTES(CKA_HASH_OF_SUBJECT_PUBLIC_KEY, CERTIFICATE)},
    {BYTES(CKA_HASH_OF_ISSUER_PUBLIC_KEY, CERTIFICATE)},
    {BYTES(CKA_CHECK_VALUE, SECRET | CERTIFICATE)},
};

const km_ck_attribute_rule *km_ck_attribute_rule_of(CK_ATTRIBUTE_TYPE type) {
    for (const km_ck_attribute_rule *rule = rules; rule < rules + KM_COUNT(rules); rule++)
        if (rule->type == type)
            return rule;
    return NULL;
}

bool km_ck_attribute_applies(const km_ck_attribute_rule *rule, CK_OBJECT_CLASS object_class, CK_KEY_TYPE key_type) {
    unsigned of_pair = rule->holders & (key_type == CKK_RSA ? RSA : CURVE);
    switch (object_class) {
    case CKO_PUBLIC_KEY:
        return of_pair & PUBLIC;
    case CKO_PRIVATE_KEY:
        return of_pair & PRIVATE;
    case CKO_SECRET_KEY:
        return rule->holders & SECRET;
    default:
        return rule->holders & CERTIFICATE;
    }
}

// ---- Values

static bool type_has_use(const km_ck_object *key, unsigned uses) {
    return key->type->uses & uses;
}

static bool is_readable(const km_ck_object *key) {
    return km_ck_class_of(key) == CKO_SECRET_KEY && key->extractable && key->flags & KM_CK_READABLE;
}

// The flags are left to the caller.
static bool boolean_of(const km_ck_object *object, CK_ATTRIBUTE_TYPE type) {
    switch (type) {
    case CKA_TOKEN:
        return object->on_token;
    case CKA_PRIVATE:
        return km_ck_object_is_private(object);
    case CKA_MODIFIABLE:
        return object->identity.chain_place == 0;
    case CKA_COPYABLE:
    case CKA_SENSITIVE:
        return true;
    case CKA_DESTROYABLE:
        return object->destroyable;
    case CKA_SIGN:
    case CKA_VERIFY:
        return type_has_use(object, KM_USE_SIGN) || km_ck_key_type_of(object) == CKK_GENERIC_SECRET;
    case CKA_ENCRYPT:
    case CKA_DECRYPT:
        return type_has_use(object, KM_USE_ENCRYPT | KM_USE_OBJECT_ENCRYPT);
    case CKA_DERIVE:
        return type_has_use(object, KM_USE_AGREE) && km_ck_class_of(object) == CKO_PRIVATE_KEY;
    case CKA_EXTRACTABLE:
        return object->extractable;
    case CKA_ALWAYS_SENSITIVE:
        return object->generated && !object->extractable && !(object->flags & KM_CK_READABLE);
    case CKA_NEVER_EXTRACTABLE:
        return object->generated && !object->extractable;
    case CKA_LOCAL:
        return object->generated;
    default:
        return false;
    }
}

static CK_ULONG number_of(const km_ck_object *object, CK_ATTRIBUTE_TYPE type) {
    switch (type) {
    case CKA_CLASS:
        return km_ck_class_of(object);
    case CKA_KEY_TYPE:
        return km_ck_key_type_of(object);
    case CKA_KEY_GEN_MECHANISM:
        return object->generated && object->kind ? object->kind->generation : CK_UNAVAILABLE_INFORMATION;
    case CKA_MODULUS_BITS:
        return object->type->bits;
    case CKA_VALUE_LEN:
        return object->secret_bytes;
    case CKA_CERTIFICATE_TYPE:
        return CKC_X_509;
    default:
        return 0;
    }
}

static km_span certificate_bytes(const km_ck_object *certificate, CK_ATTRIBUTE_TYPE type) {
    km_ck_certificate_parts parts = {0};
    km_ck_certificate_split(certificate->value, &parts);
    switch (type) {
    case CKA_VALUE:
        return certificate->value;
    case CKA_SUBJECT:
        return parts.subject;
    case CKA_ISSUER:
        return parts.issuer;
    case CKA_SERIAL_NUMBER:
        return parts.serial_number;
    case CKA_PUBLIC_KEY_INFO:
        return parts.public_key;
    default:
        return (km_span){0};
    }
}

static km_span wrap_point(km_span point, km_ck_value *value) {
    enum { LONGEST_SHORT_FORM = 127, ONE_BYTE_OF_LENGTH = 0x81 };
    size_t len = 0;
    value->storage[len++] = KM_DER_OCTET_STRING;
    if (point.len > LONGEST_SHORT_FORM)
        value->storage[len++] = ONE_BYTE_OF_LENGTH;
    value->storage[len++] = (uint8_t)point.len;
    memcpy(value->storage + len, point.data, point.len);
    return (km_span){value->storage, len + point.len};
}

static km_span public_part(const km_ck_object *key, CK_ATTRIBUTE_TYPE type, km_ck_value *value) {
    km_ck_public_parts parts;
    if (!km_ck_public_key_split(key->kind, key->value, &parts))
        return (km_span){0};
    if (type == CKA_EC_POINT)
        return wrap_point(parts.point, value);
    return type == CKA_MODULUS ? parts.modulus : parts.exponent;
}

static KM_CK_RESULT read_key_bytes(const km_ck_object *key, CK_ATTRIBUTE_TYPE type, km_ck_value *out) {
    switch (type) {
    case CKA_VALUE:
        if (!is_readable(key))
            return CKR_ATTRIBUTE_SENSITIVE;
        out->bytes = key->value;
        break;
    case CKA_PRIVATE_EXPONENT:
    case CKA_PRIME_1:
    case CKA_PRIME_2:
    case CKA_EXPONENT_1:
    case CKA_EXPONENT_2:
    case CKA_COEFFICIENT:
        return CKR_ATTRIBUTE_SENSITIVE;
    case CKA_SUBJECT:
        out->bytes = key->subject;
        break;
    case CKA_PUBLIC_KEY_INFO:
        out->bytes = key->value;
        break;
    case CKA_EC_PARAMS:
        out->bytes = key->kind->curve;
        break;
    case CKA_MODULUS:
    case CKA_PUBLIC_EXPONENT:
    case CKA_EC_POINT:
        out->bytes = public_part(key, type, out);
        break;
    default:
        break;
    }
    return CKR_OK;
}

CK_RV km_ck_attribute_read(const km_ck_object *object, CK_ATTRIBUTE_TYPE type, km_ck_value *out) {
    const km_ck_attribute_rule *rule = km_ck_attribute_rule_of(type);
    if (!rule || !km_ck_attribute_applies(rule, km_ck_class_of(object), km_ck_key_type_of(object)))
        return CKR_ATTRIBUTE_TYPE_INVALID;

    out->bytes = (km_span){0};
    if (rule->form == KM_CK_BOOLEAN) {
        out->storage[0] = boolean_of(object, type) && !(object->flags & rule->unless_flag);
        out->bytes = (km_span){out->storage, sizeof(CK_BBOOL)};
    } else if (rule->form == KM_CK_NUMBER) {
        CK_ULONG number = number_of(object, type);
        out->bytes = (km_span){memcpy(out->storage, &number, sizeof number), sizeof number};
    } else if (type == CKA_ID || type == CKA_LABEL) {
        out->bytes = type == CKA_ID ? object->id : object->label;
    } else if (object->kind) {
        return read_key_bytes(object, type, out);
    } else {
        out->bytes = certificate_bytes(object, type);
    }
    return CKR_OK;
}

bool km_ck_attribute_is_true(const km_ck_object *object, CK_ATTRIBUTE_TYPE type) {
    km_ck_value value;
    return km_ck_attribute_read(object, type, &value) == CKR_OK && value.bytes.len == 1 && value.bytes.data[0];
}

bool km_ck_attribute_matches(const km_ck_object *object, const CK_ATTRIBUTE *wanted) {
    km_ck_value value;
    km_span bytes = {wanted->pValue, wanted->ulValueLen};
    if (km_ck_attribute_read(object, wanted->type, &value) != CKR_OK)
        return false;
    // Any byte but 0 is true.
    if (km_ck_attribute_rule_of(wanted->type)->form == KM_CK_BOOLEAN)
        return bytes.len == 1 && value.bytes.len == 1 && !bytes.data[0] == !value.bytes.data[0];
    return km_span_equal(bytes, value.bytes);
}
