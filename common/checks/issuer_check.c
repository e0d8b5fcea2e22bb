#include "common/checks/issuer_check.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/base/name.h"
#include "common/base/utf8.h"
#include "common/crypto/issuer_keys.h"

// With these, the list of all issuers fits in one response.
enum { MAX_URL_BYTES = 1024, MAX_PEM_AND_KEYS_BYTES = 64 << 10 };

// DescribeLogin shows this text to anyone, so it must hold no private key.
static KM_RESULT check_authorities(const char *pem) {
    if (strstr(pem, "PRIVATE KEY"))
        return km_fail(KM_INVALID, "the certificate authority comes with a private key; give only certificates");
    KM_OPENSSL(BIO) reader = BIO_new_mem_buf(pem, -1);
    size_t count = 0;
    for (X509 *next; reader && (next = PEM_read_bio_X509(reader, NULL, NULL, "")); X509_free(next))
        count++;
    bool read_to_the_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    if (count == 0 || !read_to_the_end)
        return km_fail(KM_INVALID, "the certificate authority is not whole certificates in PEM");
    return KM_SUCCESS;
}

km_status km_issuer_check(const Pb__Issuer *issuer, KM_RESULT (*check_url)(const char *url)) {
    if (!issuer)
        return km_fail(KM_INVALID, "the issuer is missing");
    KM_TRY(km_name_check(km_span_of(issuer->name), "issuer"));
    if (!km_is_word(issuer->url, MAX_URL_BYTES))
        return km_fail(KM_INVALID, "an issuer's URL is 1 to %d bytes of ASCII, without spaces", MAX_URL_BYTES);
    if (strlen(issuer->ca_pem) + strlen(issuer->static_keys) > MAX_PEM_AND_KEYS_BYTES)
        return km_fail(KM_INVALID, "an issuer's certificate authority and static keys have at most %d bytes together",
                       MAX_PEM_AND_KEYS_BYTES);
    if (*issuer->ca_pem)
        KM_TRY(check_authorities(issuer->ca_pem));

    // With static keys it is only the text that tokens carry in "iss", which need not be a URL.
    if (*issuer->static_keys)
        return km_issuer_count_static_keys(issuer, &(uint32_t){0});
    if (strpbrk(issuer->url, "?#"))
        return km_fail(KM_INVALID, "an issuer's URL has no query or fragment");
    return check_url(issuer->url);
}

km_status km_issuer_count_static_keys(const Pb__Issuer *issuer, uint32_t *out) {
    km_span text = km_span_of(issuer->static_keys);
    if (km_jwks_holds_secret(text))
        return km_fail(KM_INVALID, "the static keys hold a private or symmetric key; give only public ones");
    KM_AUTO(km_issuer_keys) keys = {0};
    km_status status = km_issuer_keys_parse(text, &keys);
    if (status.code != KM_OK)
        return km_fail(status.code, "cannot use the static keys: %.200s", status.message);
    *out = (uint32_t)keys.count;
    return KM_SUCCESS;
}
