#include "worker/backends/pkcs11/key_pairs.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/param_build.h>

#include "common/crypto/key_der.h"

KM_OPENSSL_TYPE(OSSL_PARAM_BLD, OSSL_PARAM_BLD_free)
KM_OPENSSL_TYPE(OSSL_PARAM, OSSL_PARAM_free)

enum { MAX_OID_BYTES = 16 };

// CKA_EC_PARAMS: the curve's OID in DER.
static km_span curve_oid(const km_key_type *type, uint8_t room[MAX_OID_BYTES]) {
    const ASN1_OBJECT *oid = OBJ_nid2obj(EC_curve_nist2nid(type->curve));
    uint8_t *at = room;
    if (i2d_ASN1_OBJECT(oid, NULL) > MAX_OID_BYTES)
        km_panic("a curve's OID is too long");
    return (km_span){room, (size_t)i2d_ASN1_OBJECT(oid, &at)};
}

// The attributes that the public half of every pair has.
#define PUBLIC_ATTRIBUTES(key, encrypts)                                                                     \
    KM_P11_FLAG(CKA_TOKEN, CK_TRUE), KM_P11_BYTES(CKA_ID, (key)->id), KM_P11_BYTES(CKA_LABEL, (key)->label), \
        KM_P11_FLAG(CKA_VERIFY, CK_TRUE), KM_P11_FLAG(CKA_ENCRYPT, encrypts), KM_P11_FLAG(CKA_WRAP, CK_FALSE)

static KM_RESULT generate_pair(km_p11_session *session, CK_MECHANISM_TYPE mechanism, CK_ATTRIBUTE *public_half,
                               size_t public_count, km_p11_key *key) {
    bool decrypts = key->type->uses & KM_USE_ENCRYPT;
    CK_ATTRIBUTE private_half[] = {KM_P11_GUARDED(session, CK_TRUE), KM_P11_BYTES(CKA_ID, key->id),
                                   KM_P11_BYTES(CKA_LABEL, key->label), KM_P11_FLAG(CKA_SIGN, CK_TRUE),
                                   KM_P11_FLAG(CKA_DECRYPT, decrypts)};
    CK_OBJECT_HANDLE public_key = 0;
    return KM_P11(session, C_GenerateKeyPair, &(CK_MECHANISM){.mechanism = mechanism}, public_half, public_count,
                  private_half, KM_COUNT(private_half), &public_key, &key->handle);
}

km_status km_p11_rsa_generate(km_p11_session *session, km_p11_key *key) {
    static const uint8_t f4[] = {1, 0, 1};
    CK_ATTRIBUTE public_half[] = {PUBLIC_ATTRIBUTES(key, CK_TRUE), KM_P11_NUMBER(CKA_MODULUS_BITS, key->type->bits),
                                  KM_P11_BYTES(CKA_PUBLIC_EXPONENT, KM_SPAN(f4))};
    return generate_pair(session, CKM_RSA_PKCS_KEY_PAIR_GEN, public_half, KM_COUNT(public_half), key);
}

km_status km_p11_ec_generate(km_p11_session *session, km_p11_key *key) {
    uint8_t room[MAX_OID_BYTES];
    km_span oid = curve_oid(key->type, room);
    CK_ATTRIBUTE public_half[] = {PUBLIC_ATTRIBUTES(key, CK_FALSE), KM_P11_BYTES(CKA_EC_PARAMS, oid)};
    return generate_pair(session, CKM_EC_KEY_PAIR_GEN, public_half, KM_COUNT(public_half), key);
}

static KM_RESULT check_key_type(km_p11_session *session, const km_p11_key *key, CK_KEY_TYPE expected) {
    CK_ULONG found = 0;
    KM_TRY(km_p11_read_number(session, key->handle, CKA_KEY_TYPE, &found));
    if (found != expected)
        return km_fail(KM_INVALID, "the key in the token is not of type %s: it is no %s key", key->type->name,
                       key->type->algorithm);
    return KM_SUCCESS;
}

static KM_RESULT put_public_key(const km_key_type *type, OSSL_PARAM_BLD *builder, km_buffer *out) {
    KM_OPENSSL(OSSL_PARAM) params = OSSL_PARAM_BLD_to_param(builder);
    KM_OPENSSL(EVP_PKEY_CTX) context = EVP_PKEY_CTX_new_from_name(NULL, type->algorithm, NULL);
    KM_OPENSSL(EVP_PKEY) key = NULL;
    if (!params || !context || EVP_PKEY_fromdata_init(context) <= 0 ||
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params) <= 0) {
        ERR_clear_error();
        return km_fail(KM_INVALID, "the token's public key is not a sound %s key", type->name);
    }
    return km_public_key_to_der(key, out);
}

static KM_RESULT read_integer(km_p11_session *session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type, BIGNUM **out) {
    KM_AUTO(km_buffer) bytes = {0};
    KM_TRY(km_p11_read(session, object, type, &bytes));
    *out = BN_bin2bn(bytes.data, (int)bytes.len, NULL);
    return *out ? KM_SUCCESS : km_fail_openssl("read a number");
}

km_status km_p11_rsa_public_key(km_p11_session *session, const km_p11_key *key, km_buffer *out) {
    KM_TRY(check_key_type(session, key, CKK_RSA));
    KM_OPENSSL(BIGNUM) modulus = NULL;
    KM_OPENSSL(BIGNUM) exponent = NULL;
    KM_TRY(read_integer(session, key->handle, CKA_MODULUS, &modulus));
    KM_TRY(read_integer(session, key->handle, CKA_PUBLIC_EXPONENT, &exponent));

    KM_OPENSSL(OSSL_PARAM_BLD) builder = OSSL_PARAM_BLD_new();
    if (!builder || !OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) ||
        !OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent))
        return km_fail_openssl("build a public key");
    return put_public_key(key->type, builder, out);
}

km_status km_p11_ec_public_key(km_p11_session *session, const km_p11_key *key, km_buffer *out) {
    const km_key_type *type = key->type;
    KM_TRY(check_key_type(session, key, CKK_EC));
    KM_AUTO(km_buffer) curve = {0};
    KM_TRY(km_p11_read(session, key->handle, CKA_EC_PARAMS, &curve));
    uint8_t room[MAX_OID_BYTES];
    if (!km_span_equal(km_buffer_span(&curve), curve_oid(type, room)))
        return km_fail(KM_INVALID, "the key in the token is not of type %s: it is on another curve", type->name);

    // Only the public object has the point. By custom the two objects share their id, or failing that their label.
    CK_OBJECT_HANDLE public_key = 0;
    KM_TRY(km_p11_find_one(session, CKO_PUBLIC_KEY, &key->id, key->id.len ? NULL : &key->label, &public_key));
    KM_AUTO(km_buffer) encoded = {0};
    KM_TRY(km_p11_read(session, public_key, CKA_EC_POINT, &encoded));

    // The standard puts the point in an OCTET STRING, and some tokens do not. Either way it comes last.
    size_t point_bytes = 1 + 2 * type->key_bytes;
    km_span point = km_span_from(km_buffer_span(&encoded), encoded.len - KM_MIN(encoded.len, point_bytes));

    KM_OPENSSL(OSSL_PARAM_BLD) builder = OSSL_PARAM_BLD_new();
    if (!builder || !OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, type->curve, 0) ||
        !OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data, point.len))
        return km_fail_openssl("build a public key");
    return put_public_key(type, builder, out);
}
