#include "client/pkcs11/objects/der_parts.h"

#include "common/crypto/der.h"
#include "common/crypto/key_der.h"
#include "common/crypto/pkcs8_import.h"

enum { CERTIFICATE_VERSION_TAG = 0xA0 };

static const uint8_t zero[] = {0}, one[] = {1};

km_span km_ck_number_trim(km_span number) {
    while (number.len > 0 && number.data[0] == 0)
        number = km_span_from(number, 1);
    return number;
}

CK_ULONG km_ck_number_bits(km_span number) {
    number = km_ck_number_trim(number);
    CK_ULONG bits = number.len > 0 ? 8 * (number.len - 1) : 0;
    for (unsigned first = number.len > 0 ? number.data[0] : 0; first > 0; first >>= 1)
        bits++;
    return bits;
}

// ---- Points

// The size of a point that is not compressed. 0 for RSA.
static size_t point_bytes(const km_ck_key_kind *kind) {
    size_t coordinate_bytes = kind->curve.len > 0 ? km_ck_key_kind_type(kind)->key_bytes : 0;
    return kind->key_type == CKK_EC ? 1 + 2 * coordinate_bytes : coordinate_bytes;
}

static bool has_point_size(const km_ck_key_kind *kind, km_span point) {
    size_t compressed_bytes = 1 + km_ck_key_kind_type(kind)->key_bytes;
    return point.len == point_bytes(kind) || (kind->key_type == CKK_EC && point.len == compressed_bytes);
}

// A bare point may start as an OCTET STRING does, so only its size tells the two forms apart.
km_span km_ck_point_unwrap(const km_ck_key_kind *kind, km_span given) {
    if (has_point_size(kind, given))
        return given;
    km_der_element string;
    bool is_wrapped = km_der_take(&given, KM_DER_OCTET_STRING, &string) && given.len == 0;
    return is_wrapped && has_point_size(kind, string.contents) ? string.contents : (km_span){0};
}

// ---- Splitting

// Replaces *der with the contents of its one element.
static bool enter_sequence(km_span *der) {
    km_der_element sequence;
    if (!km_der_take(der, KM_DER_SEQUENCE, &sequence) || der->len > 0)
        return false;
    *der = sequence.contents;
    return true;
}

bool km_ck_public_key_split(const km_ck_key_kind *kind, km_span der, km_ck_public_parts *out) {
    km_public_key_parts fields;
    *out = (km_ck_public_parts){0};
    if (!km_public_key_split(der, &fields) || !km_span_equal(fields.algorithm, kind->algorithm))
        return false;

    km_span key = fields.key;
    km_der_element modulus, exponent;
    if (kind->key_type != CKK_RSA) {
        out->point = key;
        return has_point_size(kind, key);
    }
    if (!enter_sequence(&key) || !km_der_take(&key, KM_DER_INTEGER, &modulus) ||
        !km_der_take(&key, KM_DER_INTEGER, &exponent))
        return false;
    out->modulus = km_ck_number_trim(modulus.contents);
    out->exponent = km_ck_number_trim(exponent.contents);
    return true;
}

// RFC 5280, 4.1.
bool km_ck_certificate_split(km_span der, km_ck_certificate_parts *out) {
    km_der_element signed_part, skipped, serial_number, issuer, subject, public_key;
    if (!enter_sequence(&der) || !km_der_take(&der, KM_DER_SEQUENCE, &signed_part))
        return false;

    km_span fields = signed_part.contents;
    km_der_take(&fields, CERTIFICATE_VERSION_TAG, &skipped);
    if (!km_der_take(&fields, KM_DER_INTEGER, &serial_number) || !km_der_take(&fields, KM_DER_SEQUENCE, &skipped) ||
        !km_der_take(&fields, KM_DER_SEQUENCE, &issuer) || !km_der_take(&fields, KM_DER_SEQUENCE, &skipped) ||
        !km_der_take(&fields, KM_DER_SEQUENCE, &subject) || !km_der_take(&fields, KM_DER_SEQUENCE, &public_key))
        return false;
    *out = (km_ck_certificate_parts){.serial_number = serial_number.whole,
                                     .issuer = issuer.whole,
                                     .subject = subject.whole,
                                     .public_key = public_key.whole};
    return true;
}

// ---- Joining

static km_span element_of(km_arena *arena, uint8_t first_byte, const km_span *pieces, size_t count) {
    KM_AUTO(km_buffer) contents = {0};
    KM_AUTO(km_buffer) whole = {0};
    for (size_t i = 0; i < count; i++)
        km_buffer_append(&contents, pieces[i]);
    km_der_append(&whole, first_byte, km_buffer_span(&contents));
    return km_arena_copy(arena, km_buffer_span(&whole));
}

// An element whose contents are these spans, one after another.
#define ELEMENT(arena, first_byte, ...) \
    element_of(arena, first_byte, (const km_span[]){__VA_ARGS__}, KM_COUNT(((const km_span[]){__VA_ARGS__})))

static km_span integer(km_arena *arena, km_span number) {
    number = km_ck_number_trim(number);
    bool needs_sign = number.len == 0 || number.data[0] & 0x80;
    return ELEMENT(arena, KM_DER_INTEGER, (km_span){zero, needs_sign}, number);
}

km_span km_ck_public_key_join(const km_ck_key_kind *kind, const km_ck_public_parts *parts, km_arena *arena) {
    km_span key = parts->point;
    if (kind->key_type == CKK_RSA)
        key = ELEMENT(arena, KM_DER_SEQUENCE, integer(arena, parts->modulus), integer(arena, parts->exponent));
    KM_AUTO(km_buffer) der = {0};
    km_public_key_join((km_public_key_parts){.algorithm = kind->algorithm, .key = key}, &der);
    return km_arena_copy(arena, km_buffer_span(&der));
}

static km_span pkcs8(const km_ck_key_kind *kind, km_span private_key, km_arena *arena) {
    KM_AUTO(km_buffer) der = {0};
    km_pkcs8_join(kind->algorithm, private_key, &der);
    return km_arena_copy(arena, km_buffer_span(&der));
}

km_span km_ck_rsa_private_key_join(const km_ck_key_kind *kind, const km_span numbers[KM_CK_RSA_NUMBERS],
                                   km_arena *arena) {
    km_span fields[1 + KM_CK_RSA_NUMBERS] = {integer(arena, KM_SPAN(zero))};
    for (size_t i = 0; i < KM_CK_RSA_NUMBERS; i++)
        fields[1 + i] = integer(arena, numbers[i]);
    return pkcs8(kind, element_of(arena, KM_DER_SEQUENCE, fields, KM_COUNT(fields)), arena);
}

km_span km_ck_curve_private_key_join(const km_ck_key_kind *kind, km_span value, km_arena *arena) {
    size_t key_bytes = km_ck_key_kind_type(kind)->key_bytes;
    if (kind->key_type != CKK_EC)
        return value.len == key_bytes ? pkcs8(kind, ELEMENT(arena, KM_DER_OCTET_STRING, value), arena) : (km_span){0};

    // RFC 5915 wants the number at the curve's width.
    value = km_ck_number_trim(value);
    if (value.len == 0 || value.len > key_bytes)
        return (km_span){0};
    km_span padding = {KM_ARENA_NEW(arena, uint8_t, key_bytes), key_bytes - value.len};
    km_span number = ELEMENT(arena, KM_DER_OCTET_STRING, padding, value);
    return pkcs8(kind, ELEMENT(arena, KM_DER_SEQUENCE, integer(arena, KM_SPAN(one)), number), arena);
}
