#include "common/crypto/usage_chain.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>

#include "common/formats/encoding.h"

// The database's audit chain uses the same key under another label.
#define LABEL "keymill usage log 1"
#define OPENING "{\"sequence\":"
#define MAC_MEMBER ",\"mac\":\""
#define CLOSING "\"}"
enum { TRAILER_BYTES = sizeof MAC_MEMBER - 1 + 2 * (size_t)KM_USAGE_MAC_BYTES + sizeof CLOSING - 1 };

km_status km_usage_chain_set_key(km_usage_chain *chain, km_span audit_key) {
    EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX_free(chain->hmac);
    chain->hmac = algorithm ? EVP_MAC_CTX_new(algorithm) : NULL;
    EVP_MAC_free(algorithm);
    const OSSL_PARAM settings[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 6), OSSL_PARAM_END};
    if (!chain->hmac || !EVP_MAC_init(chain->hmac, audit_key.data, audit_key.len, settings))
        return km_fail_openssl("set up the audit log's HMAC");
    return KM_SUCCESS;
}

// Chains the MAC over one more line, and writes the text that ends that line.
static KM_RESULT advance(km_usage_chain *chain, km_span covered, char trailer[TRAILER_BYTES + 1]) {
    uint8_t head[sizeof LABEL + sizeof chain->mac] = LABEL;
    memcpy(head + sizeof LABEL, chain->mac, sizeof chain->mac);

    uint8_t mac[EVP_MAX_MD_SIZE];
    size_t len = 0;
    if (!EVP_MAC_init(chain->hmac, NULL, 0, NULL) || !EVP_MAC_update(chain->hmac, head, sizeof head) ||
        !EVP_MAC_update(chain->hmac, covered.data, covered.len) || !EVP_MAC_final(chain->hmac, mac, &len, sizeof mac))
        return km_fail_openssl("authenticate an audit record");

    memcpy(chain->mac, mac, sizeof chain->mac);
    chain->sequence++;

    char *digits = stpcpy(trailer, MAC_MEMBER);
    km_hex_format(KM_SPAN(chain->mac), digits);
    memcpy(digits + 2 * sizeof chain->mac, CLOSING, sizeof CLOSING);
    return KM_SUCCESS;
}

km_status km_usage_chain_append(km_usage_chain *chain, km_span object, km_buffer *out) {
    size_t start = out->len;
    km_buffer_append_text(out, OPENING);
    km_decimal_encode(chain->sequence + 1, out);
    km_buffer_append_byte(out, ',');
    km_buffer_append(out, (km_span){object.data + 1, object.len - 2}); // Without its braces.

    char trailer[TRAILER_BYTES + 1];
    KM_TRY(advance(chain, km_span_from(km_buffer_span(out), start), trailer));
    km_buffer_append(out, (km_span){(const uint8_t *)trailer, TRAILER_BYTES});
    km_buffer_append_byte(out, '\n');
    return KM_SUCCESS;
}

km_status km_usage_chain_check(km_usage_chain *chain, km_span line) {
    unsigned long long expected = chain->sequence + 1;
    km_span rest = km_span_from(line, sizeof OPENING - 1);
    uint64_t sequence = 0;
    if (line.len < TRAILER_BYTES || !km_span_starts_with(line, OPENING) ||
        !km_span_to_u64(km_span_split(&rest, ','), &sequence))
        return km_fail(KM_DATA_LOSS, "record %llu was edited: it is not a record", expected);
    if (sequence != expected)
        return km_fail(KM_DATA_LOSS, "record %llu was dropped or reordered: %llu stands in its place", expected,
                       (unsigned long long)sequence);

    char trailer[TRAILER_BYTES + 1];
    KM_TRY(advance(chain, (km_span){line.data, line.len - TRAILER_BYTES}, trailer));
    if (CRYPTO_memcmp(trailer, line.data + line.len - TRAILER_BYTES, TRAILER_BYTES) != 0)
        return km_fail(KM_DATA_LOSS, "record %llu was edited: its MAC is wrong", expected);
    return KM_SUCCESS;
}

void km_usage_chain_free(km_usage_chain *chain) {
    EVP_MAC_CTX_free(chain->hmac);
    *chain = (km_usage_chain){0};
}
