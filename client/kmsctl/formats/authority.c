#include "client/kmsctl/formats/authority.h"

#include <unistd.h>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "client/kmsctl/cli/stream.h"
#include "common/crypto/memory_bio.h"
#include "common/net/tls/certificate.h"
#include "common/system/file.h"

KM_OPENSSL_TYPE(GENERAL_NAMES, GENERAL_NAMES_free)

enum { SERIAL_BITS = 127, CLOCK_SKEW_SECONDS = 300, MAX_NAME_BYTES = 253, MAX_COMMON_NAME_BYTES = 64 };
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

static bool is_dns_name(const char *name) {
    if (strncmp(name, "*.", 2) == 0)
        name += 2;
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(name);
    bool is_address = address != NULL;
    ASN1_OCTET_STRING_free(address);
    return *name && *name != '.' && !is_address && !strstr(name, "..") && !name[strspn(name, HOST_CHARACTERS)];
}

static bool is_spiffe_id(const char *name) {
    if (strncmp(name, "spiffe://", strlen("spiffe://")) != 0)
        return false;
    name += strlen("spiffe://");
    return *name && *name != '/' && !name[strspn(name, HOST_CHARACTERS "/")];
}

// OpenSSL checks an address as it reads it.
static const struct {
    int type;
    bool (*valid)(const char *name);
    const char *what;
} name_kinds[] = {
    {.type = GEN_URI, .valid = is_spiffe_id, .what = "a SPIFFE id such as spiffe://example.org/billing"},
    {.type = GEN_DNS, .valid = is_dns_name, .what = "a DNS name"},
    {.type = GEN_IPADD, .what = "an IP address"},
};

static KM_RESULT add_names(X509 *certificate, const km_certificate_order *order) {
    const char *const *lists[] = {order->spiffe_ids, order->dns_names, order->addresses};
    KM_OPENSSL(GENERAL_NAMES) names = GENERAL_NAMES_new();
    for (size_t kind = 0; kind < KM_COUNT(lists); kind++)
        for (const char *const *text = lists[kind]; text && *text; text++) {
            bool valid = strlen(*text) <= MAX_NAME_BYTES && (!name_kinds[kind].valid || name_kinds[kind].valid(*text));
            GENERAL_NAME *name = valid ? a2i_GENERAL_NAME(NULL, NULL, NULL, name_kinds[kind].type, *text, 0) : NULL;
            ERR_clear_error();
            if (!name)
                return km_fail(KM_INVALID, "'%.128s' is not %s", *text, name_kinds[kind].what);
            if (!sk_GENERAL_NAME_push(names, name))
                km_panic("out of memory");
        }
    if (sk_GENERAL_NAME_num(names) > 0 && !X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, 0))
        return km_fail_openssl("add the certificate's names");
    return KM_SUCCESS;
}

static bool add_extension(X509 *certificate, X509 *issuer, int id, const char *value) {
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, id, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool add_uses(X509 *certificate, X509 *issuer, km_certificate_use use) {
    if (!add_extension(certificate, issuer, NID_subject_key_identifier, "hash"))
        return false;
    if (use == KM_CERTIFICATE_AUTHORITY)
        return add_extension(certificate, issuer, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
               add_extension(certificate, issuer, NID_key_usage, "critical,keyCertSign,cRLSign");
    return add_extension(certificate, issuer, NID_authority_key_identifier, "keyid") &&
           add_extension(certificate, issuer, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(certificate, issuer, NID_key_usage, "critical,digitalSignature") &&
           add_extension(certificate, issuer, NID_ext_key_usage,
                         use == KM_CERTIFICATE_SERVER ? "serverAuth" : "clientAuth");
}

static bool set_fields(X509 *certificate, const X509 *issuer, const km_certificate_order *order) {
    KM_OPENSSL(BIGNUM) serial = BN_new();
    int name_len = (int)KM_MIN(strlen(order->common_name), MAX_COMMON_NAME_BYTES);
    if (!serial || !BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) ||
        !BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) ||
        !X509_set_version(certificate, X509_VERSION_3) ||
        !X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, MBSTRING_UTF8,
                                    (const uint8_t *)order->common_name, name_len, -1, 0) ||
        !X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) ||
        !X509_gmtime_adj(X509_getm_notBefore(certificate), -CLOCK_SKEW_SECONDS) ||
        !X509_gmtime_adj(X509_getm_notAfter(certificate), order->valid_seconds))
        return false;
    // A certificate never outlasts its issuer.
    return ASN1_TIME_compare(X509_get0_notAfter(certificate), X509_get0_notAfter(issuer)) <= 0 ||
           X509_set1_notAfter(certificate, X509_get0_notAfter(issuer));
}

km_status km_certified_key_make(const km_certificate_order *order, const km_certified_key *issuer,
                                km_certified_key *out) {
    if (issuer && X509_cmp_current_time(X509_get0_notAfter(issuer->certificate)) <= 0)
        return km_fail(KM_PRECONDITION, "the authority has expired; make new ones in another folder");
    KM_AUTO(km_certified_key) made = {.certificate = X509_new(), .key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256")};
    if (!issuer)
        issuer = &made;
    if (!made.certificate || !made.key || !X509_set_pubkey(made.certificate, made.key) ||
        !set_fields(made.certificate, issuer->certificate, order) ||
        !add_uses(made.certificate, issuer->certificate, order->use))
        return km_fail_openssl("make a certificate");
    KM_TRY(add_names(made.certificate, order));
    if (!X509_sign(made.certificate, issuer->key, NULL))
        return km_fail_openssl("sign a certificate");
    *out = made;
    made = (km_certified_key){0};
    return KM_SUCCESS;
}

km_status km_certified_key_read(const char *certificate_path, const char *key_path, km_certified_key *out) {
    KM_AUTO_PTR(km_certificates) all = NULL;
    KM_TRY(km_certificates_read(certificate_path, &all));
    KM_TRY(km_certificate_read_key(key_path, sk_X509_value(all, 0), &out->key));
    out->certificate = sk_X509_shift(all);
    return KM_SUCCESS;
}

km_status km_certified_key_write(const km_certified_key *pair, const char *certificate_path, const char *key_path,
                                 bool replace) {
    KM_OPENSSL(BIO) certificate = BIO_new(BIO_s_mem());
    KM_OPENSSL(BIO) key = BIO_new(BIO_s_secmem());
    if (!certificate || !key || !PEM_write_bio_X509(certificate, pair->certificate) ||
        !PEM_write_bio_PrivateKey(key, pair->key, NULL, NULL, 0, NULL, NULL))
        return km_fail_openssl("write PEM");
    if (!replace && access(certificate_path, F_OK) == 0)
        return km_fail(KM_EXISTS, "%.160s exists", certificate_path);
    // Both kinds of file end in .key, so a certificate named "root" could take the place of root.key.
    km_status replaceable = km_output_check_replaceable(key_path);
    if (replaceable.code != KM_OK)
        return km_status_as(KM_PRECONDITION, replaceable);
    KM_TRY(km_file_write(key_path, km_memory_bio_span(key), 0600, replace));
    return km_file_write(certificate_path, km_memory_bio_span(certificate), 0644, replace);
}

void km_certified_key_free(km_certified_key *pair) {
    X509_free(pair->certificate);
    EVP_PKEY_free(pair->key);
    *pair = (km_certified_key){0};
}
