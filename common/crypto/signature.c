#include "common/crypto/signature.h"

#include "common/crypto/openssl.h"
#include "common/formats/protobuf.h"

KM_OPENSSL_TYPE(X509_SIG, X509_SIG_free)

static KM_RESULT read_salt(const km_key_type *type, const km_signature_options *options, km_signature_scheme *scheme) {
    size_t longest = km_pss_longest_salt(type, scheme->hash);
    if (options->salt_bytes > longest)
        return km_fail(KM_INVALID, "a salt of %u bytes does not fit: %s with %s allows %zu", options->salt_bytes,
                       type->name, scheme->hash->name, longest);

    if (options->salt == PB__SALT__SALT_EXACT)
        scheme->salt_bytes = (int)options->salt_bytes;
    else if (options->salt == PB__SALT__SALT_HASH)
        scheme->salt_bytes = (int)scheme->hash->digest_bytes;
    else if (options->verifying)
        scheme->salt_bytes = KM_ANY_SALT;
    else // FIPS 186 allows no salt longer than the hash.
        scheme->salt_bytes = (int)(EVP_default_properties_is_fips_enabled(NULL) ? scheme->hash->digest_bytes : longest);
    return KM_SUCCESS;
}

// RSA's private operation on a fixed padding and a long input of the caller's choice is a decryption oracle: if the
// input fills over half of the modulus, two signatures open any ciphertext, and forgeries are known down to a third. So
// a signer gets no more room than the longest DigestInfo needs, which is under a third of 2,048 bits.
static size_t longest_padded_input(const km_key_type *type, bool verifying) {
    enum { PKCS1_PADDING_BYTES = 11, SHA512_DIGEST_INFO_BYTES = 19 + 64 }; // RFC 8017, 9.2.
    return verifying ? type->key_bytes - PKCS1_PADDING_BYTES : SHA512_DIGEST_INFO_BYTES;
}

static KM_RESULT check_unhashed_input(const km_key_type *type, const km_signature_options *options, bool pss) {
    if (!options->prehashed || pss)
        return km_fail(KM_INVALID, "the hash none needs a prehashed input, and with an RSA key the padding pkcs1v15");
    if (options->input_bytes == 0)
        return km_fail(KM_INVALID, "with the hash none the input cannot be empty");
    if (!(type->takes & KM_TAKES_PADDING))
        return KM_SUCCESS;

    size_t longest = longest_padded_input(type, options->verifying);
    if (options->input_bytes > longest)
        return km_fail(KM_INVALID, "with the hash none %s takes at most %zu bytes, not %zu%s", type->name, longest,
                       options->input_bytes,
                       options->verifying ? "" : ", since signing more would let a signer decrypt; give a digest");
    return KM_SUCCESS;
}

static KM_RESULT read_context_or_mu(const km_key_type *type, const km_signature_options *options,
                                    km_signature_scheme *scheme) {
    if (!options->external_mu && options->context.len == 0)
        return KM_SUCCESS;
    if (!(type->takes & KM_TAKES_MU))
        return km_fail(KM_INVALID, "only ML-DSA signatures take %s; this key is %s",
                       options->external_mu ? "an external mu" : "a signature_context", type->name);
    if (options->external_mu && options->context.len > 0)
        return km_fail(KM_INVALID, "an external mu already covers the signature context, so give only one of the two");
    if (options->external_mu && options->input_bytes != KM_MU_BYTES)
        return km_fail(KM_INVALID, "an external mu has %d bytes, not %zu", KM_MU_BYTES, options->input_bytes);
    scheme->external_mu = options->external_mu;
    scheme->context = options->context;
    return KM_SUCCESS;
}

km_status km_signature_scheme_read(const km_key_type *type, const km_signature_options *options,
                                   km_signature_scheme *out) {
    bool takes_padding = type->takes & KM_TAKES_PADDING;
    bool unhashed = options->hash == km_hash_none.id;
    *out = (km_signature_scheme){.hash = unhashed ? &km_hash_none : km_hash_type_by_id(options->hash),
                                 .pss = takes_padding && options->padding != PB__PADDING__PADDING_PKCS1V15};
    if (!out->hash)
        return km_fail(KM_INVALID, "the hash is not supported");
    if (!takes_padding && options->padding)
        return km_fail(KM_INVALID, "only RSA signatures have a padding; this key is %s", type->name);
    if (!out->pss && options->salt)
        return km_fail(KM_INVALID, "only RSA-PSS signatures have a salt");
    if (options->salt_bytes && options->salt != PB__SALT__SALT_EXACT)
        return km_fail(KM_INVALID, "salt_bytes needs the salt SALT_EXACT");
    KM_TRY(read_context_or_mu(type, options, out));

    if (!(type->takes & KM_TAKES_HASH)) {
        // Released clients name the default hash for Ed25519. With ML-DSA, naming it would ask for HashML-DSA.
        bool names_hash = type->takes & KM_TAKES_MU ? options->hash != 0 : out->hash != km_hash_type_by_id(0);
        if (options->prehashed || names_hash)
            return km_fail(KM_INVALID, "%s signs the message itself: it takes no hash and no prehashed input%s",
                           type->name, type->takes & KM_TAKES_MU ? ", only an external mu" : "");
        out->hash = NULL;
        return KM_SUCCESS;
    }

    if (unhashed)
        return check_unhashed_input(type, options, out->pss);
    if (options->prehashed && options->input_bytes != out->hash->digest_bytes)
        return km_fail(KM_INVALID, "a prehashed input must be a %s digest of %zu bytes, not %zu", out->hash->name,
                       out->hash->digest_bytes, options->input_bytes);
    return out->pss ? read_salt(type, options, out) : KM_SUCCESS;
}

km_status km_digest_info(const km_hash_type *hash, km_span digest, km_buffer *out) {
    if (hash == &km_hash_none) {
        km_buffer_append(out, digest);
        return KM_SUCCESS;
    }

    KM_OPENSSL(EVP_MD) md = EVP_MD_fetch(NULL, hash->algorithm, NULL);
    KM_OPENSSL(X509_SIG) info = X509_SIG_new();
    if (!md || !info)
        return km_fail_openssl("encode a digest");
    X509_ALGOR *algorithm = NULL;
    ASN1_OCTET_STRING *value = NULL;
    X509_SIG_getm(info, &algorithm, &value);
    if (X509_ALGOR_set0(algorithm, OBJ_nid2obj(EVP_MD_get_type(md)), V_ASN1_NULL, NULL) <= 0 ||
        ASN1_OCTET_STRING_set(value, digest.data, (int)digest.len) <= 0 || i2d_X509_SIG(info, NULL) <= 0)
        return km_fail_openssl("encode a digest");
    uint8_t *at = km_buffer_reserve(out, (size_t)i2d_X509_SIG(info, NULL));
    out->len += (size_t)i2d_X509_SIG(info, &at);
    return KM_SUCCESS;
}
