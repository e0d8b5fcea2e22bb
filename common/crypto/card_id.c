#include "common/crypto/card_id.h"

#include <openssl/evp.h>

#include "common/formats/encoding.h"

static km_card_id from_bytes(const uint8_t *bytes) {
    km_card_id id;
    memcpy(id.bytes, bytes, sizeof id.bytes);
    km_hex_format(KM_SPAN(id.bytes), id.text);
    return id;
}

km_card_id km_card_id_of(km_span public_key) {
    uint8_t digest[EVP_MAX_MD_SIZE];
    if (EVP_Q_digest(NULL, "SHA256", NULL, public_key.data, public_key.len, digest, NULL) <= 0)
        km_panic("OpenSSL has no SHA-256");
    return from_bytes(digest);
}

km_status km_card_id_parse(const char *text, km_card_id *out) {
    KM_AUTO(km_buffer) bytes = {0};
    if (km_hex_decode(km_span_of(text), "card's id", &bytes).code != KM_OK || bytes.len != KM_ID_BYTES)
        return km_fail(KM_INVALID, "'%.64s' is not a card's id, which has %d hex digits; the card's worker logs it",
                       text, 2 * KM_ID_BYTES);
    *out = from_bytes(bytes.data);
    return KM_SUCCESS;
}
