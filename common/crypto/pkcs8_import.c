#include "common/crypto/pkcs8_import.h"

#include <openssl/err.h>

#include "common/crypto/der.h"
#include "common/crypto/key_der.h"

KM_OPENSSL_TYPE(X509_ALGOR, X509_ALGOR_free)

// First bytes of the optional fields [0] and [1]. RFC 5958 tags the public key implicitly, and ring explicitly.
enum { FIELD_0 = 0xA0, EXPLICIT_FIELD_1 = 0xA1, IMPLICIT_FIELD_1 = 0x81 };
enum { ED25519_BYTES = 32 };

// AlgorithmIdentifiers: rsaEncryption, id-Ed25519, and id-ecPublicKey on the "curve" 1.3.6.1.4.1.11591.15.1.
static const uint8_t rsa_algorithm[] = {0x30, 13, 6, 9, 0x2A, 0x86, 0x48, 0x86, 0xF7, 0x0D, 1, 1, 1, 5, 0};
static const uint8_t ed25519_algorithm[] = {0x30, 5, 6, 3, 0x2B, 0x65, 0x70};
static const uint8_t nss_ed25519_algorithm[] = {0x30, 20, 6,    7, 0x2A, 0x86, 0x48, 0xCE, 0x3D, 2,  1,
                                                6,    9,  0x2B, 6, 1,    4,    1,    0xDA, 0x47, 15, 1};

// PKCS#8 and SEC1 both end with an optional [0] that does not matter here, and the optional public key.
static void take_optional_fields(km_span in, km_pkcs8_fields *fields) {
    km_der_element element;
    km_der_take(&in, FIELD_0, &element);
    if (km_der_take(&in, IMPLICIT_FIELD_1, &element)) {
        fields->public_key = element.contents;
    } else if (km_der_take(&in, EXPLICIT_FIELD_1, &element)) {
        km_span inside = element.contents;
        bool is_bit_string = km_der_take(&inside, KM_DER_BIT_STRING, &element);
        // Anything else is kept whole, and check_public_key refuses it.
        fields->public_key = is_bit_string ? element.contents : element.whole;
    }
    fields->unread = in;
}

// Takes a SEQUENCE that begins with a version number, and gives what follows that number.
static bool take_versioned(km_span *in, km_span *rest) {
    km_der_element sequence, version;
    if (!km_der_take(in, KM_DER_SEQUENCE, &sequence))
        return false;
    *rest = sequence.contents;
    return km_der_take(rest, KM_DER_INTEGER, &version) && version.contents.len == 1;
}

bool km_pkcs8_split(km_span der, km_pkcs8_fields *out) {
    km_span rest;
    km_der_element algorithm, private_key;
    if (!take_versioned(&der, &rest) || !km_der_take(&rest, KM_DER_SEQUENCE, &algorithm) ||
        !km_der_take(&rest, KM_DER_OCTET_STRING, &private_key))
        return false;
    *out = (km_pkcs8_fields){.algorithm = algorithm.whole, .private_key = private_key.contents, .after = der};
    take_optional_fields(rest, out);
    return true;
}

bool km_pkcs8_recognize(km_span der) {
    km_pkcs8_fields fields;
    return km_pkcs8_split(der, &fields);
}

static KM_RESULT damaged(const char *how) {
    ERR_clear_error();
    return km_fail(KM_INVALID, "the PKCS#8 key is damaged: %s", how);
}

// The name of another format that private keys come in, or NULL.
static const char *name_other_format(km_span bytes) {
    km_span unread = bytes, rest = {0};
    if (!take_versioned(&unread, &rest) || rest.len == 0)
        return km_span_starts_with(km_span_trim(bytes), "-----BEGIN ") ? "PEM" : NULL;
    if (rest.data[0] == KM_DER_INTEGER)
        return "PKCS#1";
    return rest.data[0] == KM_DER_OCTET_STRING ? "SEC1" : NULL;
}

// OpenSSL also reads BER, whose elements km_pkcs8_split cannot tell apart.
static KM_RESULT read_other_form(km_span der, EVP_PKEY **out) {
    km_status status = km_private_key_from_der(der, out);
    if (status.code == KM_OK)
        return status;
    const char *found = name_other_format(der);
    if (!found)
        return status;
    return km_fail(KM_INVALID, "%s, but %s; 'openssl pkcs8 -topk8 -nocrypt -outform DER' converts it", status.message,
                   found);
}

// NSS puts the seed where SEC1 has an EC key's scalar. `seed` gets it in the form of RFC 8410.
static KM_RESULT convert_nss_ed25519(km_pkcs8_fields *fields, km_buffer *seed) {
    km_span rest;
    km_der_element scalar;
    if (!take_versioned(&fields->private_key, &rest) || !km_der_take(&rest, KM_DER_OCTET_STRING, &scalar) ||
        scalar.contents.len != ED25519_BYTES)
        return damaged("it holds no Ed25519 seed");
    take_optional_fields(rest, fields);
    km_der_append(seed, KM_DER_OCTET_STRING, scalar.contents);
    fields->algorithm = KM_SPAN(ed25519_algorithm);
    fields->private_key = km_buffer_span(seed);
    return KM_SUCCESS;
}

void km_pkcs8_join(km_span algorithm, km_span private_key, km_buffer *out) {
    KM_AUTO(km_buffer) contents = {0};
    km_der_append(&contents, KM_DER_INTEGER, (km_span){&(uint8_t){0}, 1});
    km_buffer_append(&contents, algorithm);
    km_der_append(&contents, KM_DER_OCTET_STRING, private_key);
    km_der_append(out, KM_DER_SEQUENCE, km_buffer_span(&contents));
}

static KM_RESULT read_private_key(const km_pkcs8_fields *fields, const ASN1_OBJECT *algorithm, EVP_PKEY **out) {
    KM_AUTO(km_buffer) plain = {0};
    km_pkcs8_join(fields->algorithm, fields->private_key, &plain);
    if (km_private_key_from_der(km_buffer_span(&plain), out).code == KM_OK)
        return KM_SUCCESS;

    char name[80] = "";
    OBJ_obj2txt(name, sizeof name, algorithm, 0);
    int id = OBJ_obj2nid(algorithm);
    if (id == NID_X9_62_id_ecPublicKey)
        return km_fail(KM_INVALID, "the PKCS#8 key is damaged, or on a curve that OpenSSL does not know");
    if (id == NID_rsaEncryption || id == NID_rsassaPss || id == NID_ED25519)
        return damaged("its numbers cannot be read");
    return km_fail(KM_INVALID, "the PKCS#8 key is for the algorithm %s, which is not supported", name);
}

// Whoever has the public key that came with the private one must be able to verify with it.
static KM_RESULT check_public_key(const km_pkcs8_fields *fields, const EVP_PKEY *key) {
    KM_AUTO(km_buffer) contents = {0};
    KM_AUTO(km_buffer) info = {0};
    km_buffer_append(&contents, fields->algorithm);
    km_der_append(&contents, KM_DER_BIT_STRING, fields->public_key);
    km_der_append(&info, KM_DER_SEQUENCE, km_buffer_span(&contents));
    KM_OPENSSL(EVP_PKEY) stated = NULL;
    if (km_public_key_from_der(km_buffer_span(&info), &stated).code != KM_OK || EVP_PKEY_eq(stated, key) != 1)
        return damaged("the public key in it is not the private key's");
    return KM_SUCCESS;
}

km_status km_pkcs8_import(km_span der, EVP_PKEY **out) {
    km_pkcs8_fields fields;
    if (!km_pkcs8_split(der, &fields))
        return read_other_form(der, out);
    if (fields.after.len > 0)
        return km_fail(KM_INVALID, "%zu more bytes follow the PKCS#8 key", fields.after.len);
    if (fields.unread.len > 0)
        return damaged("it has a field that is not known");
    const uint8_t *at = fields.algorithm.data;
    KM_OPENSSL(X509_ALGOR) identifier = d2i_X509_ALGOR(NULL, &at, (long)fields.algorithm.len);
    if (!identifier)
        return damaged("it names no algorithm");
    KM_TRY(km_private_key_check_cost(identifier->algorithm, der.len));

    KM_AUTO(km_buffer) seed = {0};
    if (OBJ_obj2nid(identifier->algorithm) == NID_rsassaPss)
        fields.algorithm = KM_SPAN(rsa_algorithm);
    else if (km_span_equal(fields.algorithm, KM_SPAN(nss_ed25519_algorithm)))
        KM_TRY(convert_nss_ed25519(&fields, &seed));

    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(read_private_key(&fields, identifier->algorithm, &key));
    if (fields.public_key.len > 0)
        KM_TRY(check_public_key(&fields, key));
    *out = key;
    key = NULL;
    return KM_SUCCESS;
}

EVP_PKEY *km_pkcs8_read_pss_key(km_span der) {
    EVP_PKEY *key = NULL;
    if (km_private_key_from_der(der, &key).code == KM_OK && EVP_PKEY_is_a(key, "RSA-PSS"))
        return key;
    EVP_PKEY_free(key);
    return NULL;
}
