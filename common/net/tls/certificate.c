#include "common/net/tls/certificate.h"

#include <ctype.h>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "common/base/fallible.h"
#include "common/base/utf8.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"

#define MAX_FILE_BYTES KM_MIB(1)

static BIO *reader_of(km_buffer *text) {
    return BIO_new_mem_buf(km_buffer_text(text), (int)text->len);
}

static int no_passphrase(char *room, int size, int writing, void *context) {
    (void)room, (void)size, (void)writing, (void)context;
    return -1;
}

km_status km_certificates_read(const char *path, km_certificates **out) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(path, MAX_FILE_BYTES, &text));
    BIO *reader = reader_of(&text);
    km_certificates *all = sk_X509_new_null();
    bool has_memory = reader && all;
    while (has_memory) {
        X509 *next = PEM_read_bio_X509(reader, NULL, no_passphrase, NULL);
        if (!next)
            break;
        has_memory = sk_X509_push(all, next) > 0;
        if (!has_memory)
            X509_free(next);
    }
    BIO_free(reader);
    if (!has_memory) {
        km_certificates_free(&all);
        return KM_OUT_OF_MEMORY;
    }

    bool read_to_the_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    if (!read_to_the_end || sk_X509_num(all) <= 0) {
        km_certificates_free(&all);
        return km_fail(KM_INVALID, "%.160s holds %s", path,
                       read_to_the_end ? "no PEM certificate"
                                       : "a damaged certificate; check that it was copied whole");
    }
    *out = all;
    return KM_SUCCESS;
}

void km_certificates_free(km_certificates **certificates) {
    sk_X509_pop_free(*certificates, X509_free);
    *certificates = NULL;
}

bool km_certificates_cover_any(const km_certificates *authorities, const km_certificates *others) {
    bool covered = false;
    for (int i = 0; i < sk_X509_num(authorities); i++)
        for (int j = 0; j < sk_X509_num(others); j++) {
            EVP_PKEY *key = X509_get0_pubkey(sk_X509_value(authorities, i));
            X509 *other = sk_X509_value(others, j);
            if (key && (EVP_PKEY_eq(key, X509_get0_pubkey(other)) == 1 || X509_verify(other, key) == 1))
                covered = true;
        }
    ERR_clear_error();
    return covered;
}

km_status km_certificate_read_key(const char *path, const X509 *certificate, EVP_PKEY **out) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(path, MAX_FILE_BYTES, &text));
    BIO *reader = reader_of(&text);
    EVP_PKEY *key = reader ? PEM_read_bio_PrivateKey(reader, NULL, no_passphrase, NULL) : NULL;
    BIO_free(reader);
    bool matches = key && X509_check_private_key(certificate, key) == 1;
    ERR_clear_error();
    if (!key)
        return km_fail(KM_INVALID, "%.160s holds no PEM private key, or one that needs a passphrase", path);
    if (!matches) {
        EVP_PKEY_free(key);
        return km_fail(KM_INVALID, "the key in %.160s does not belong to the certificate", path);
    }
    *out = key;
    return KM_SUCCESS;
}

km_status km_certificate_fingerprint(const X509 *certificate, char out[KM_FINGERPRINT_SIZE]) {
    uint8_t *public_key = NULL, digest[SHA256_DIGEST_LENGTH];
    int len = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &public_key);
    bool hashed = len > 0 && EVP_Q_digest(NULL, "SHA2-256", NULL, public_key, (size_t)len, digest, NULL);
    OPENSSL_free(public_key);
    if (!hashed)
        return km_fail_openssl("hash a certificate's public key");
    km_hex_format(KM_SPAN(digest), out);
    return KM_SUCCESS;
}

km_status km_fingerprint_parse(const char *text, char out[KM_FINGERPRINT_SIZE]) {
    size_t digits = 0;
    for (; *text == ':' || (isxdigit((unsigned char)*text) && digits < KM_FINGERPRINT_SIZE - 1); text++)
        if (*text != ':')
            out[digits++] = (char)tolower((unsigned char)*text);
    out[digits] = '\0';
    if (*text || digits < KM_FINGERPRINT_SIZE - 1)
        return km_fail(KM_INVALID, "a fingerprint is %d hex digits; 'kmsctl cluster status' shows each worker's",
                       KM_FINGERPRINT_SIZE - 1);
    return KM_SUCCESS;
}

// A name with a space or a NUL in it could pass for another.
static bool is_one_word(km_span name) {
    for (size_t i = 0; i < name.len; i++)
        if (name.data[i] <= ' ' || name.data[i] > '~')
            return false;
    return name.len > 0;
}

bool km_certificate_names(const X509 *certificate, char out[KM_IDENTITY_SIZE]) {
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool has_any = false;
    size_t len = 0;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *entry = sk_GENERAL_NAME_value(names, i);
        if (entry->type != GEN_URI && entry->type != GEN_DNS)
            continue;
        has_any = true;
        km_span name = {ASN1_STRING_get0_data(entry->d.ia5), (size_t)ASN1_STRING_length(entry->d.ia5)};
        if (!is_one_word(name))
            continue;
        // Later code tells a URI from a DNS name by its colon.
        bool has_colon = memchr(name.data, ':', name.len) != NULL;
        bool is_uri = entry->type == GEN_URI;
        if (has_colon != is_uri || len + name.len + 2 > KM_IDENTITY_SIZE)
            continue;

        if (len > 0)
            out[len++] = ' ';
        memcpy(out + len, name.data, name.len);
        len += name.len;
    }
    out[len] = '\0';
    GENERAL_NAMES_free(names);
    return has_any;
}

// Programs disagree on which of several common names counts, so none does here.
static void read_common_name(const X509 *certificate, char out[KM_COMMON_NAME_SIZE]) {
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int at = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (at < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, at) >= 0)
        return;

    uint8_t *text = NULL;
    int len = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
    if (len > 0 && len < KM_COMMON_NAME_SIZE && km_utf8_printable((km_span){text, (size_t)len}))
        memcpy(out, text, (size_t)len);
    OPENSSL_free(text);
    ERR_clear_error();
}

km_status km_certificate_identify(const X509 *certificate, km_certificate_identity *out) {
    memset(out, 0, sizeof *out);
    if (!km_certificate_names(certificate, out->names))
        read_common_name(certificate, out->common_name);
    return km_certificate_fingerprint(certificate, out->fingerprint);
}
