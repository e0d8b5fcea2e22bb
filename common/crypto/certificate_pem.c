// OpenSSL's reader of PEM silently skips a block that is indented, or that follows another on the same line. A chain
// would lose a certificate that way, so the blocks are found here.
#include "common/crypto/certificate_pem.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/base/search.h"
#include "common/crypto/key_der.h"
#include "common/crypto/key_family.h"
#include "common/crypto/memory_bio.h"
#include "common/crypto/public_pem.h"
#include "common/crypto/seed_key.h"

#define DASHES "-----"
#define BEGIN DASHES "BEGIN "
#define END DASHES "END "

static KM_RESULT check_text(km_span text, const char *what) {
    if (text.len > KM_MAX_CERTIFICATE_TEXT_BYTES)
        return km_fail(KM_INVALID, "the %s is over the limit of %d bytes", what, KM_MAX_CERTIFICATE_TEXT_BYTES);
    if (km_span_trim(text).len == 0)
        return km_fail(KM_INVALID, "the %s is empty", what);
    if (km_span_contains(text, "PRIVATE KEY-"))
        return km_fail(KM_INVALID,
                       "the %s holds a private key; take the key out, and treat it as exposed if it was "
                       "not meant to be there",
                       what);
    if (!km_span_contains(text, BEGIN))
        return km_fail(KM_INVALID, "the %s is not PEM: it has no BEGIN line; openssl converts DER with '-inform DER'",
                       what);
    return KM_SUCCESS;
}

static KM_RESULT decode_body(km_span body, km_buffer *der) {
    KM_AUTO(km_buffer) digits = {0};
    for (size_t i = 0; i < body.len; i++)
        if (!isspace(body.data[i]))
            km_buffer_append_byte(&digits, body.data[i]);
    return km_base64_decode(km_buffer_span(&digits), KM_BASE64, "PEM block", der);
}

// Takes the next block from *text. `number` counts from 1, and is for errors.
static KM_RESULT take_block(km_span *text, const char *what, size_t number, km_span *label, km_buffer *der) {
    km_span skipped = {0}, body = {0}, end_label = {0};
    bool whole = km_span_take_until(text, BEGIN, &skipped) && !km_span_contains(skipped, END) &&
                 km_span_take_until(text, DASHES, label) && km_span_take_until(text, END, &body) &&
                 km_span_take_until(text, DASHES, &end_label) && km_span_equal(*label, end_label);
    if (!whole || decode_body(body, der).code != KM_OK || der->len == 0)
        return km_fail(KM_INVALID, "PEM block %zu of the %s is damaged; check that it was copied whole", number, what);
    return KM_SUCCESS;
}

static bool has_block(km_span text) {
    return km_span_contains(text, BEGIN) || km_span_contains(text, END);
}

static KM_RESULT normalize_public_key(const X509 *certificate, km_buffer *der) {
    EVP_PKEY *key = X509_get0_pubkey(certificate);
    const km_key_type *type = key ? km_key_type_of(key) : NULL;
    ERR_clear_error();
    if (!type)
        return km_fail(KM_INVALID, "the first certificate is for a type of key that Keymill does not have");
    if (type->family->normalize)
        KM_TRY(type->family->normalize(key));
    return km_public_key_to_der(key, der);
}

static KM_RESULT read_public_key(const X509 *certificate, km_arena *arena, const char **pem) {
    KM_AUTO(km_buffer) der = {0};
    KM_TRY(km_public_key_info_to_der(X509_get_X509_PUBKEY(certificate), &der));
    if (!km_seed_key_public_type(km_buffer_span(&der))) {
        km_buffer_truncate(&der, 0);
        KM_TRY(normalize_public_key(certificate, &der));
    }
    *pem = km_public_pem(km_buffer_span(&der), arena);
    return KM_SUCCESS;
}

static KM_RESULT take_certificate(km_span *text, BIO *kept, km_arena *arena, km_certificate_chain *chain) {
    km_span label = {0};
    KM_AUTO(km_buffer) der = {0};
    KM_TRY(take_block(text, "certificate chain", ++chain->count, &label, &der));
    if (!km_span_is(label, PEM_STRING_X509))
        return km_fail(KM_INVALID, "PEM block %zu of the certificate chain is not a CERTIFICATE%s", chain->count,
                       km_span_is(label, PEM_STRING_PKCS7) ? "; 'openssl pkcs7 -print_certs' converts it" : "");

    const uint8_t *at = der.data;
    KM_OPENSSL(X509) certificate = d2i_X509(NULL, &at, (long)der.len);
    ERR_clear_error();
    if (!certificate || at != der.data + der.len)
        return km_fail(KM_INVALID, "certificate %zu of the chain is not valid X.509; check that it was copied whole",
                       chain->count);
    if (chain->count == 1)
        KM_TRY(read_public_key(certificate, arena, &chain->public_key_pem));
    if (PEM_write_bio(kept, PEM_STRING_X509, "", der.data, (long)der.len) <= 0)
        return km_fail_openssl("write PEM");
    return KM_SUCCESS;
}

km_status km_certificate_chain_parse(km_span text, km_arena *arena, km_certificate_chain *out) {
    KM_TRY(check_text(text, "certificate chain"));
    KM_OPENSSL(BIO) kept = BIO_new(BIO_s_mem());
    if (!kept)
        return km_fail_openssl("write PEM");

    km_certificate_chain chain = {0};
    while (has_block(text)) {
        if (chain.count == KM_MAX_CHAIN_CERTIFICATES)
            return km_fail(KM_INVALID, "a chain has at most %d certificates", KM_MAX_CHAIN_CERTIFICATES);
        KM_TRY(take_certificate(&text, kept, arena, &chain));
    }
    chain.pem = km_arena_text(arena, km_memory_bio_span(kept));
    if (strlen(chain.pem) > KM_MAX_CHAIN_BYTES)
        return km_fail(KM_INVALID, "the chain's certificates are over the limit of %d bytes", KM_MAX_CHAIN_BYTES);
    *out = chain;
    return KM_SUCCESS;
}

km_status km_certificate_request_parse(km_span text, X509_REQ **out) {
    KM_TRY(check_text(text, "template"));
    km_span label = {0};
    KM_AUTO(km_buffer) der = {0};
    KM_TRY(take_block(&text, "template", 1, &label, &der));
    if ((!km_span_is(label, PEM_STRING_X509_REQ) && !km_span_is(label, PEM_STRING_X509_REQ_OLD)) || has_block(text))
        return km_fail(KM_INVALID, "the template must be one PEM block, a CERTIFICATE REQUEST");

    const uint8_t *at = der.data;
    X509_REQ *request = d2i_X509_REQ(NULL, &at, (long)der.len);
    ERR_clear_error();
    if (!request || at != der.data + der.len) {
        X509_REQ_free(request);
        return km_fail(KM_INVALID, "the template is not a valid certificate request; check that it was copied whole");
    }
    *out = request;
    return KM_SUCCESS;
}

km_status km_certificate_request_pem(const X509_REQ *request, km_arena *arena, const char **out) {
    KM_OPENSSL(BIO) memory = BIO_new(BIO_s_mem());
    if (!memory || PEM_write_bio_X509_REQ(memory, request) <= 0)
        return km_fail_openssl("write PEM");
    *out = km_arena_text(arena, km_memory_bio_span(memory));
    return KM_SUCCESS;
}
