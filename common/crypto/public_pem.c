#include "common/crypto/public_pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/crypto/openssl.h"
#include "common/formats/encoding.h"

#define HEADER "-----BEGIN PUBLIC KEY-----\n"
enum { BYTES_PER_LINE = 48 };

const char *km_pem_encode(const char *label, km_span der, km_arena *arena) {
    KM_AUTO(km_buffer) lines = {0};
    for (; der.len > 0; der = km_span_from(der, BYTES_PER_LINE)) {
        km_base64_encode((km_span){der.data, KM_MIN(der.len, BYTES_PER_LINE)}, KM_BASE64, &lines);
        km_buffer_append_byte(&lines, '\n');
    }
    return km_arena_printf(arena, "-----BEGIN %s-----\n%s-----END %s-----\n", label, km_buffer_text(&lines), label);
}

const char *km_public_pem(km_span der, km_arena *arena) {
    return der.len > 0 ? km_pem_encode(PEM_STRING_PUBLIC, der, arena) : "";
}

km_status km_public_pem_to_der(const char *pem, km_arena *arena, km_span *out) {
    if (!km_span_starts_with(km_span_of(pem), HEADER))
        return km_fail(KM_INVALID, "the public key is not PEM");
    km_span body = km_span_of(pem + strlen(HEADER));
    KM_AUTO(km_buffer) der = {0};
    KM_TRY(km_base64_decode(km_span_split(&body, '-'), KM_BASE64, "public key", &der));
    *out = km_arena_copy(arena, km_buffer_span(&der));
    return KM_SUCCESS;
}

// Gives the next block's label, or NULL if there is no whole block. `der` gets the contents of a public key only.
static const char *take_block(BIO *pem, km_arena *arena, km_span *der) {
    char *label = NULL, *headers = NULL;
    uint8_t *bytes = NULL;
    long len = 0;
    if (!PEM_read_bio(pem, &label, &headers, &bytes, &len)) {
        ERR_clear_error();
        return NULL;
    }

    const char *kept = km_arena_text(arena, km_span_of(label));
    if (strcmp(label, PEM_STRING_PUBLIC) == 0)
        *der = km_arena_copy(arena, (km_span){bytes, (size_t)len});
    OPENSSL_free(label);
    OPENSSL_free(headers);
    OPENSSL_clear_free(bytes, (size_t)len);
    return kept;
}

km_status km_public_pem_read(km_span text, km_arena *arena, km_span *out) {
    if (text.len > KM_MAX_PUBLIC_PEM_BYTES)
        return km_fail(KM_INVALID, "the public key has %zu bytes, over the limit of %d", text.len,
                       KM_MAX_PUBLIC_PEM_BYTES);
    text = km_span_trim(text);
    KM_OPENSSL(BIO) pem = text.len > 0 ? BIO_new_mem_buf(text.data, (int)text.len) : NULL;
    km_span der = {0}, other = {0};
    const char *label = pem ? take_block(pem, arena, &der) : NULL;
    if (label && strstr(label, "PRIVATE"))
        return km_fail(KM_INVALID, "a private key was given as the public key; wrap it for the import instead");
    if (der.len == 0)
        return km_fail(KM_INVALID, "the public key is not whole PEM that begins with 'BEGIN PUBLIC KEY'");
    if (take_block(pem, arena, &other))
        return km_fail(KM_INVALID, "another block of PEM follows the public key; give one key at a time");
    *out = der;
    return KM_SUCCESS;
}
