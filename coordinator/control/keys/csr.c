#include "coordinator/control/keys/csr.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <strings.h>

#include "common/base/utf8.h"
#include "common/crypto/key_der.h"
#include "common/crypto/public_pem.h"

enum { MAX_ALTERNATIVE_NAME_BYTES = 2048 };

static void free_extensions(X509_EXTENSIONS *extensions) {
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
}

KM_OPENSSL_TYPE(GENERAL_NAMES, GENERAL_NAMES_free)
KM_OPENSSL_TYPE(X509_ALGOR, X509_ALGOR_free)
KM_OPENSSL_TYPE(X509_EXTENSIONS, free_extensions)

// ---- What the request says

// Takes an attribute's value, up to a '/' or '+' that no backslash protects.
static KM_RESULT take_value(const char **text, km_buffer *value) {
    const char *at = *text;
    for (; *at && *at != '/' && *at != '+'; at++) {
        if (*at == '\\' && !*++at)
            return km_fail(KM_INVALID, "the subject ends with a backslash");
        if (iscntrl((unsigned char)*at))
            return km_fail(KM_INVALID, "the subject holds a control character");
        km_buffer_append_byte(value, (uint8_t)*at);
    }
    *text = at;
    return KM_SUCCESS;
}

// *text starts at the '/' that begins a new part of the name, or at the '+' that adds to the part before.
static KM_RESULT take_attribute(const char **text, km_arena *arena, X509_NAME *name) {
    int joins_previous = **text == '+' ? -1 : 0;
    km_span type_name = {(const uint8_t *)*text + 1, strcspn(*text + 1, "=/+")};
    *text += 1 + type_name.len;
    if (**text != '=')
        return km_fail(KM_INVALID, "each part of the subject must be TYPE=VALUE; write '\\/' or '\\+' within a value");
    ++*text;
    KM_AUTO(km_buffer) value = {0};
    KM_TRY(take_value(text, &value));

    const char *type = km_arena_text(arena, type_name);
    ASN1_OBJECT *object = OBJ_txt2obj(type, 0);
    bool is_known = object != NULL;
    bool added =
        is_known && value.len > 0 &&
        X509_NAME_add_entry_by_OBJ(name, object, MBSTRING_UTF8, value.data, (int)value.len, -1, joins_previous) > 0;
    ASN1_OBJECT_free(object);
    ERR_clear_error();
    if (!is_known)
        return km_fail(KM_INVALID, "the subject has the unknown type '%.40s'; use CN, O, OU, C, ST, L or an OID", type);
    if (!added)
        return km_fail(KM_INVALID, "the subject's %.40s is empty, or has a length or a character that X.509 forbids",
                       type);
    return KM_SUCCESS;
}

static KM_RESULT set_subject(X509_REQ *request, const char *text, km_arena *arena) {
    if (strlen(text) > KM_MAX_SUBJECT_BYTES)
        return km_fail(KM_INVALID, "the subject is over the limit of %d bytes", KM_MAX_SUBJECT_BYTES);
    if (*text && *text != '/')
        return km_fail(KM_INVALID, "the subject must begin with '/', as in /O=Example/CN=app");
    while (*text && strcmp(text, "/") != 0)
        KM_TRY(take_attribute(&text, arena, X509_REQ_get_subject_name(request)));
    return KM_SUCCESS;
}

static KM_RESULT add_alternative_name(GENERAL_NAMES *names, const char *text, size_t number) {
    static const struct {
        const char *prefix;
        int type;
    } kinds[] = {{"DNS:", GEN_DNS}, {"IP:", GEN_IPADD}, {"URI:", GEN_URI}, {"email:", GEN_EMAIL}};
    size_t kind = 0;
    while (kind < KM_COUNT(kinds) && strncasecmp(text, kinds[kind].prefix, strlen(kinds[kind].prefix)) != 0)
        kind++;
    if (kind == KM_COUNT(kinds))
        return km_fail(KM_INVALID, "alternative name %zu must begin with DNS:, IP:, URI: or email:", number);

    const char *value = text + strlen(kinds[kind].prefix);
    if (!km_is_word(value, MAX_ALTERNATIVE_NAME_BYTES))
        return km_fail(KM_INVALID, "alternative name %zu must have 1 to %d ASCII characters and no space", number,
                       MAX_ALTERNATIVE_NAME_BYTES);
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, kinds[kind].type, value, 0);
    if (name && sk_GENERAL_NAME_push(names, name) > 0)
        return KM_SUCCESS;
    GENERAL_NAME_free(name);
    ERR_clear_error();
    return km_fail(KM_INVALID, "alternative name %zu is not a valid address", number);
}

static KM_RESULT set_alternative_names(X509_REQ *request, const Pb__CreateCsrRequest *asked) {
    if (asked->n_alternative_names > KM_MAX_ALTERNATIVE_NAMES)
        return km_fail(KM_INVALID, "a request has at most %d alternative names", KM_MAX_ALTERNATIVE_NAMES);
    KM_OPENSSL(GENERAL_NAMES) names = GENERAL_NAMES_new();
    if (!names)
        return km_fail_openssl("encode the alternative names");
    for (size_t i = 0; i < asked->n_alternative_names; i++)
        KM_TRY(add_alternative_name(names, asked->alternative_names[i], i + 1));

    bool critical = X509_NAME_entry_count(X509_REQ_get_subject_name(request)) == 0; // RFC 5280, 4.2.1.6.
    KM_OPENSSL(X509_EXTENSIONS) extensions = NULL;
    if (X509V3_add1_i2d(&extensions, NID_subject_alt_name, names, critical, X509V3_ADD_DEFAULT) <= 0 ||
        X509_REQ_add_extensions(request, extensions) <= 0)
        return km_fail_openssl("encode the alternative names");
    return KM_SUCCESS;
}

static KM_RESULT copy_template(X509_REQ *request, const char *pem) {
    KM_OPENSSL(X509_REQ) template = NULL;
    KM_TRY(km_certificate_request_parse(km_span_of(pem), &template));
    KM_OPENSSL(X509_EXTENSIONS) extensions = X509_REQ_get_extensions(template);
    bool copied = extensions && X509_REQ_set_subject_name(request, X509_REQ_get_subject_name(template)) > 0 &&
                  (sk_X509_EXTENSION_num(extensions) == 0 || X509_REQ_add_extensions(request, extensions) > 0);
    ERR_clear_error();
    return copied ? KM_SUCCESS : km_fail(KM_INVALID, "the template's subject or extensions are not valid");
}

static KM_RESULT set_contents(X509_REQ *request, const Pb__CreateCsrRequest *asked, km_arena *arena) {
    if (asked->template_pem[0] && (asked->subject[0] || asked->n_alternative_names > 0))
        return km_fail(KM_INVALID, "give a template, or a subject and alternative names, but not both");
    if (asked->template_pem[0])
        return copy_template(request, asked->template_pem);
    KM_TRY(set_subject(request, asked->subject, arena));
    return asked->n_alternative_names > 0 ? set_alternative_names(request, asked) : KM_SUCCESS;
}

// ---- Its signature

// A curve gets the hash of its own strength. RSA gets SHA-256 and PKCS#1 v1.5, which every authority accepts.
static Pb__HashAlgorithm hash_for(const km_key_type *type) {
    if (!type->curve || type->bits <= 256)
        return PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA256;
    return type->bits <= 384 ? PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA384 : PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA512;
}

// NULL if OpenSSL has none. A key that takes no hash gives its own name to its signatures (RFC 8410 and 9881).
static const ASN1_OBJECT *signature_algorithm_of(const km_csr *csr) {
    ASN1_OBJECT *key_algorithm = NULL;
    X509_PUBKEY_get0_param(&key_algorithm, NULL, NULL, NULL, X509_REQ_get_X509_PUBKEY(csr->request));
    if (!csr->to_sign.hash)
        return key_algorithm;

    int nid = NID_undef;
    KM_OPENSSL(EVP_MD) hash = EVP_MD_fetch(NULL, km_hash_type_by_id(csr->to_sign.hash)->algorithm, NULL);
    return hash && OBJ_find_sigid_by_algs(&nid, EVP_MD_get_type(hash), OBJ_obj2nid(key_algorithm)) ? OBJ_nid2obj(nid)
                                                                                                   : NULL;
}

static KM_RESULT choose_algorithm(km_csr *csr, const km_key_type *type) {
    if (type->takes & KM_TAKES_HASH)
        csr->to_sign.hash = hash_for(type);
    bool has_padding = type->takes & KM_TAKES_PADDING;
    if (has_padding)
        csr->to_sign.padding = PB__PADDING__PADDING_PKCS1V15;

    const ASN1_OBJECT *name = signature_algorithm_of(csr);
    KM_OPENSSL(X509_ALGOR) algorithm = X509_ALGOR_new();
    if (!name || !algorithm ||
        X509_ALGOR_set0(algorithm, OBJ_dup(name), has_padding ? V_ASN1_NULL : V_ASN1_UNDEF, NULL) <= 0 ||
        X509_REQ_set1_signature_algo(csr->request, algorithm) <= 0)
        return km_fail_openssl("name the signature's algorithm");
    return KM_SUCCESS;
}

// The coordinator's OpenSSL may lack the algorithm of a key that is kept as a seed, so its two fields are copied.
static bool copy_public_key(X509_REQ *request, const km_public_key_parts *parts) {
    const uint8_t *at = parts->algorithm.data;
    KM_OPENSSL(X509_ALGOR) identifier = d2i_X509_ALGOR(NULL, &at, (long)parts->algorithm.len);
    ASN1_OBJECT *algorithm = identifier ? OBJ_dup(identifier->algorithm) : NULL;
    uint8_t *key = OPENSSL_memdup(parts->key.data, parts->key.len);
    if (algorithm && key &&
        X509_PUBKEY_set0_param(X509_REQ_get_X509_PUBKEY(request), algorithm, V_ASN1_UNDEF, NULL, key,
                               (int)parts->key.len) > 0)
        return true;
    ASN1_OBJECT_free(algorithm);
    OPENSSL_free(key);
    return false;
}

static KM_RESULT set_public_key(km_csr *csr, const km_key_type *type, km_span der) {
    km_public_key_parts parts;
    bool is_set;
    if (type->algorithm_id.len > 0) {
        is_set = km_public_key_split(der, &parts) && copy_public_key(csr->request, &parts);
    } else {
        KM_TRY(km_public_key_from_der(der, &csr->verifier));
        is_set = X509_REQ_set_pubkey(csr->request, csr->verifier) > 0;
    }
    return is_set ? KM_SUCCESS : km_fail_openssl("put the public key into a certificate request");
}

km_status km_csr_draft(const Pb__CreateCsrRequest *asked, const km_key_type *type, const char *public_key_pem,
                       km_arena *arena, km_csr *csr) {
    km_span der;
    KM_TRY(km_public_pem_to_der(public_key_pem, arena, &der));
    *csr = (km_csr){.request = X509_REQ_new(), .to_sign = PB__SIGN_REQUEST__INIT};
    if (!csr->request || X509_REQ_set_version(csr->request, X509_REQ_VERSION_1) <= 0)
        return km_fail_openssl("make a certificate request");
    KM_TRY(set_public_key(csr, type, der));
    KM_TRY(set_contents(csr->request, asked, arena));
    KM_TRY(choose_algorithm(csr, type));

    uint8_t *encoded = NULL;
    int len = i2d_re_X509_REQ_tbs(csr->request, &encoded);
    if (len <= 0)
        return km_fail_openssl("encode a certificate request");
    csr->to_sign.input = km_pb_bytes(km_arena_copy(arena, (km_span){encoded, (size_t)len}));
    OPENSSL_free(encoded);
    if (len > KM_MAX_CSR_BYTES)
        return km_fail(KM_INVALID, "the certificate request would be over the limit of %d bytes", KM_MAX_CSR_BYTES);
    return KM_SUCCESS;
}

km_status km_csr_finish(km_csr *csr, km_span signature, km_arena *arena, const char **pem) {
    ASN1_BIT_STRING *bits = ASN1_BIT_STRING_new();
    X509_REQ_set0_signature(csr->request, bits);
    if (!bits || ASN1_STRING_set(bits, signature.data, (int)signature.len) <= 0)
        return km_fail_openssl("encode a signature");
    // Without this flag, OpenSSL would drop the zero bits at the signature's end.
    bits->flags = ASN1_STRING_FLAG_BITS_LEFT;

    if (csr->verifier && X509_REQ_verify(csr->request, csr->verifier) <= 0)
        return km_fail_openssl("verify the worker's signature of a certificate request");
    return km_certificate_request_pem(csr->request, arena, pem);
}

void km_csr_free(km_csr *csr) {
    X509_REQ_free(csr->request);
    EVP_PKEY_free(csr->verifier);
    csr->request = NULL;
    csr->verifier = NULL;
}
